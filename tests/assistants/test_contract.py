"""What docs/assistants.md promises, over HTTP, with odd but honest input."""

import sys
import time
import types

import jwt
import pytest
from django.contrib.auth.models import Group, User
from django.shortcuts import get_object_or_404
from django.test import Client

from sessions_app import api
from sessions_app.models import Session
from sessions_app.testing import fake_model, run_sessions
from tests.example.helpdesk import EXAMPLE
from tests.support.callers import refusal
from tests.support.manual import files


class Desk(api.Assistant):
    def get_subject(self, request, data):
        return get_object_or_404(Group, pk=data["group"])

    def get_context(self, request, data):
        return data

    def get_instructions(self, run):
        return f"{run.user} {run.subject} {run.context.get('tab')}"

    def can(self, user, action, conversation):
        return True


class Private(api.Assistant):
    public = False


@pytest.fixture
def host(settings, monkeypatch, db):
    """The host's module. A cookie names the user, and a header the scope."""
    module = types.ModuleType("the_host")
    module.Desk, module.Private = Desk, Private
    module.user_of = lambda request: User.objects.filter(username=request.COOKIES.get("who")).first()
    module.scope_of = lambda request: request.headers.get("X-Scope", "acme")
    monkeypatch.setitem(sys.modules, "the_host", module)
    settings.UNBROKEN = {
        "ASSISTANTS": {"desk": "the_host.Desk", "private": "the_host.Private"},
        "AUTHENTICATE": "the_host.user_of",
        "SCOPE": "the_host.scope_of",
        "GUESTS": True,
    }
    return module


@pytest.fixture
def data(host):
    return {"group": Group.objects.create(name="printers").pk}


def client_of(name, **options):
    User.objects.get_or_create(username=name)
    client = Client(**options)
    client.cookies["who"] = name
    return client


def send(client, headers=None, **fields):
    return client.post("/sessions", {"prompt": "Hello", **fields}, "application/json", headers=headers)


def test_wrong_data_or_a_private_assistant_is_refused_and_stores_nothing(host):
    client = client_of("agent")
    for wrong in [None, {}, [], "1", {"group": "one"}, {"group": [1]}, {"group": {}}]:
        assert send(client, data=wrong).status_code == 400, wrong
    for absent in [None, 0, 10**30]:
        assert send(client, data={"group": absent}).status_code == 404, absent
    assert refusal(send(client, data={"group": "1" * 70_000})) == (413, "too_large")
    assert refusal(send(client, assistant="private")) == (400, "unknown_assistant")
    assert not Session.objects.exists()


def test_a_colleagues_follow_up_keeps_the_subject_and_is_theirs_to_pay(data):
    elsewhere = {"group": Group.objects.create(name="scanners").pk, "tab": "c"}
    with fake_model("One.", "Two.", "Three.") as model:
        conversation = send(client_of("agent"), data=data | {"tab": "a"}).json()["conversationId"]
        for later in ({"tab": "b"}, elsewhere):
            send(client_of("colleague"), conversationId=conversation, data=later, whenBusy="queue")
        run_sessions()
    assert model.instructions == ["agent printers a", "colleague printers b", "colleague printers a"]
    assert api.usage(user=User.objects.get(username="colleague"), scope="acme").sessions == 2


def test_another_scope_a_guest_and_a_deleted_subject_are_each_a_404(data):
    owner = client_of("agent")
    path = f"/sessions/{send(owner, data=data).json()['id']}"
    assert owner.get(path).status_code == 200
    assert owner.get(path, headers={"X-Scope": "globex"}).status_code == 404
    assert Client().get(path).status_code == 404
    Group.objects.all().delete()
    assert owner.get(path).status_code == 404


def test_a_cookie_that_authenticates_needs_a_csrf_token(data):
    assert refusal(send(client_of("agent", enforce_csrf_checks=True), data=data)) == (403, "csrf")


def test_the_manuals_jwt_needs_no_csrf_token_and_an_expired_one_makes_no_guest(host, data, settings):
    exec(files("how-to/react-front-end.md")["desk/jwt_auth.py"], vars(host))
    settings.JWT_KEY, user = "k" * 32, User.objects.create(username="agent")
    key = jwt.Key.load(settings.JWT_KEY, "HS256")
    for seconds, status in [(600, 201), (-600, 401)]:
        token = jwt.encode({"sub": str(user.pk), "exp": time.time() + seconds}, key)
        reply = send(Client(enforce_csrf_checks=True), {"Authorization": f"Bearer {token}"}, data=data)
        assert reply.status_code == status
    assert Session.objects.get().owner == user


def test_the_manuals_drf_function_is_the_one_that_the_example_runs():
    body = files("how-to/react-front-end.md")["desk/drf_auth.py"].partition("def user_of(request):\n")[2]
    assert "TokenAuthentication" in body
    assert body in (EXAMPLE / "desk" / "auth.py").read_text()
