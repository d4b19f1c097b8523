"""Assistants in the test's own process, run by `run_sessions` on the test's database."""

import sys
from collections import Counter

import pytest

from sessions_app import api
from sessions_app.store import claims, commit, leases
from tests.support.site import NO_LIMITS


@pytest.fixture
def user(db, django_user_model):
    return django_user_model.objects.create(username="alice", first_name="Alice")


@pytest.fixture
def install(settings, monkeypatch):
    """Make these classes the site's assistants. A function stands for a class with that `answer`."""

    def install(*kinds, **options):
        paths = {}
        for kind in kinds:
            name = kind.__name__.lower()
            if not isinstance(kind, type):
                kind = type(name, (api.Assistant,), {"answer": staticmethod(kind)})
            monkeypatch.setattr(sys.modules["tests.runs"], name, kind, raising=False)
            paths[name] = f"tests.runs.{name}"
        models = {"careful": {"BASE_URL": "http://127.0.0.1:9"}, "quick": {"BASE_URL": "http://127.0.0.1:9"}}
        settings.UNBROKEN = {**NO_LIMITS, "MODELS": models, "ASSISTANTS": paths, **options}

    return install


@pytest.fixture
def crash(monkeypatch):
    """Give it a function from a session and the number of its commit to "before", "after" or None."""
    commits, rule = Counter(), []

    def crashing(worker_id, appends, in_doubt):
        if len(appends) > 1:
            raise RuntimeError("The writer then commits each by itself.")
        session_id = appends[0].session.id
        commits[session_id] += 1
        when = rule[0](session_id, commits[session_id]) if rule else None
        if when != "before":
            commit.commit(worker_id, appends, in_doubt)
        if when:
            claims.drop(worker_id, [session_id])
            raise leases.Fenced

    def set_rule(function):
        rule[:] = [function]
        return commits

    monkeypatch.setattr("sessions_app.store.writer.commit", crashing)
    return set_rule
