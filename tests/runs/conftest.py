"""Assistants in the test's own process, run by `run_sessions` on the test's database."""

import sys

import pytest

from sessions_app import api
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
