"""Every route against every kind of caller, in a host with tenants. A route that is not listed fails.

It also shows that Django's test client reaches each of them inside a test's transaction.
"""

from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.files.base import ContentFile
from django.db import transaction
from django.test import Client
from django.utils import timezone

from sessions_app import urls
from sessions_app.files.facts import Facts
from sessions_app.models import Conversation, Decision, Session, StoredFile
from sessions_app.testing import Call, fake_model, run_sessions

from . import settings as desk

pytestmark = pytest.mark.thorough

SECRET = "swordfish"
AMOUNT = 31415926
PEOPLE = ["owner", "colleague", "approver", "other scope", "guest", "nobody"]
OWNER, READERS, APPROVER, NONE = {"owner"}, {"owner", "colleague"}, {"approver"}, set()


class Case(NamedTuple):
    path: str
    sees: set = NONE  # who gets `shown`, or else the secret
    changes: set = NONE  # who can change the owner's conversations
    body: object = None
    shown: str = SECRET
    also_succeeds: set = NONE  # who gets an empty or a new one of their own, in place of a refusal
    hidden_from: set = NONE  # who may read the conversation, and still gets 404


KNOWN = set(PEOPLE) - {"nobody"}
USER = {"id": "m1", "role": "user"}
UI_MESSAGE = USER | {"parts": [{"type": "text", "text": "more"}]}


def read(path, **options):
    return Case(path, sees=READERS, **options)


def write(path, body=None, **options):
    return Case(path, changes=OWNER, body=body, sees=None, **options)


def own(path, sees=NONE, **options):
    return Case(path, sees=sees, also_succeeds=KNOWN, **options)


def public(path):
    return Case(path, also_succeeds=set(PEOPLE))


# `{session}` has ended in `{conversation}`; `{waiting}` waits for an approval, and `{asking}` for an answer.
CASES = {
    "POST sessions": write("sessions", {"prompt": "more", "conversationId": "{conversation}"}),
    "GET sessions/<session_id>": read("sessions/{session}"),
    "DELETE sessions/<session_id>": write("sessions/{waiting}"),
    "GET sessions/<session_id>/stream": read("sessions/{session}/stream"),
    "POST sessions/<session_id>/approvals/<call_id>": Case(
        "sessions/{waiting}/approvals/{call}", changes=APPROVER, body={"approved": True}
    ),
    "POST sessions/<session_id>/inputs/<request_id>": write(
        "sessions/{asking}/inputs/{question}", {"value": "ok"}
    ),
    "GET sessions/<session_id>/cards/<data_id>": read("sessions/{session}/cards/{card}"),
    "POST sessions/<session_id>/feedback": write("sessions/{session}/feedback", {"rating": "up"}),
    "POST files": own("files"),
    "GET files/<file_id>": read("files/{file}"),
    "DELETE files/<file_id>": write("files/{upload}", hidden_from=READERS),
    "GET conversations": own("conversations", OWNER),
    "GET conversations/<conversation_id>": read("conversations/{conversation}"),
    "PATCH conversations/<conversation_id>": write("conversations/{conversation}", {"title": "New"}),
    "DELETE conversations/<conversation_id>": write("conversations/{conversation}"),
    "POST ai-sdk/chat": write(
        "ai-sdk/chat", {"id": "{conversation}", "messages": [UI_MESSAGE]}, also_succeeds=KNOWN - READERS
    ),
    "GET ai-sdk/chat/<path:chat_id>/stream": own(
        "ai-sdk/chat/{conversation}/stream?unfinished=true", READERS
    ),
    "DELETE ai-sdk/chat/<path:chat_id>/stream": write(
        "ai-sdk/chat/{held}/stream", also_succeeds=KNOWN - READERS
    ),
    "GET ai-sdk/chat/<path:chat_id>/messages": own("ai-sdk/chat/{conversation}/messages", READERS),
    "POST ag-ui": write(
        "ag-ui",
        {"threadId": "{conversation}", "runId": "r", "messages": [USER | {"content": "more"}]},
        also_succeeds=KNOWN - READERS,
    ),
    "GET ag-ui/<path:chat_id>/stream": own("ag-ui/{conversation}/stream", READERS),
    "DELETE ag-ui/<path:chat_id>/stream": write("ag-ui/{held}/stream", also_succeeds=KNOWN - READERS),
    "POST v1/responses": write("v1/responses", {"input": "more", "previous_response_id": "{response}"}),
    "GET v1/responses/<response_id>": read("v1/responses/{response}"),
    "POST v1/responses/<response_id>/cancel": write("v1/responses/{unstarted_response}/cancel"),
    "POST v1/files": own("v1/files"),
    "GET v1/files/<file_id>/content": read("v1/files/{file}/content"),
    "GET ": own("", OWNER),
    "GET c/<conversation_id>": read("c/{conversation}"),
    "GET c/<conversation_id>/turns": read("c/{conversation}/turns"),
    "GET c/<conversation_id>/export.<kind>": read("c/{conversation}/export.json"),
    "GET chat/list": own("chat/list", OWNER),
    "GET chat/details/<session_id>": read("chat/details/{session}", shown="tokens in"),
    "GET chat/approvers/<session_id>": read("chat/approvers/{waiting}", shown="auth.add_group"),
    "GET chat/approvals": own("chat/approvals", APPROVER, shown=str(AMOUNT)),
    "GET chat/caller": own("chat/caller"),
    "GET chat/feed": Case("chat/feed?also={conversation}", also_succeeds=READERS),
    "GET metrics": Case("metrics"),
    "GET healthz": public("healthz"),
    "HEAD healthz": public("healthz"),
    "GET openapi.json": public("openapi.json"),
}


def routes():
    for each in urls.urlpatterns:
        for method in getattr(each.callback, "unbroken_handlers", ["GET"]):
            yield f"{method} {each.pattern}"


def test_every_route_is_listed():
    assert set(routes()) == set(CASES)


@pytest.fixture
def clients(db, settings):
    settings.MIDDLEWARE, settings.UNBROKEN = desk.MIDDLEWARE, desk.UNBROKEN
    acme, globex, readers = (Group.objects.create(name=name) for name in ("acme", "globex", "readers"))
    owner, colleague, approver = (User.objects.create(username=name) for name in PEOPLE[:3])
    approving = Permission.objects.get(codename="add_group")
    owner.groups.add(acme, globex)
    colleague.groups.add(acme, readers)
    approver.groups.add(acme)
    approver.user_permissions.add(approving)
    # In another scope, even the owner is a stranger.
    made = {name: Client(headers={"X-Organisation": "globex" if " " in name else "acme"}) for name in PEOPLE}
    for name, user in zip(PEOPLE, (owner, colleague, approver, owner), strict=False):
        made[name].force_login(user)
    return made


@pytest.fixture
def ids(clients):
    def create(prompt, **fields):
        body = {"prompt": prompt, **fields}
        return SimpleNamespace(**clients["owner"].post("/sessions", body, "application/json").json())

    def upload():
        """As `POST /files` leaves it, without the process that reads it."""
        with mock.patch("sessions_app.store.uploads.examine", return_value=Facts("text", "text/plain")):
            return clients["owner"].post("/files", {"file": ContentFile(SECRET, "a.txt")}).json()["id"]

    def last_part(session):
        return clients["owner"].get(f"/sessions/{session.id}").json()["parts"][-1]

    with fake_model(
        Call("receipt", {"text": SECRET}), f"It is {SECRET}.", Call("refund", {"amount": AMOUNT})
    ):
        ended = create(f"Is it {SECRET}?", files=[file := upload()])
        run_sessions()
        waiting, asking = create("Refund me"), create("Survey me", assistant="survey")
        run_sessions()
    return {
        "file": file,
        "upload": upload(),
        "session": ended.id,
        "card": clients["owner"].get(f"/sessions/{ended.id}").json()["data"][0]["dataId"],
        "conversation": ended.conversationId,
        "response": f"resp_{ended.id.replace('-', '')}",
        "waiting": waiting.id,
        "held": waiting.conversationId,
        "call": last_part(waiting)["toolCallId"],
        "asking": asking.id,
        "question": last_part(asking)["requestId"],
        "unstarted_response": f"resp_{create('Later').id.replace('-', '')}",
    }


def filled(value, ids):
    if isinstance(value, dict):
        return {name: filled(each, ids) for name, each in value.items()}
    return value.format(**ids) if isinstance(value, str) else value


def state():
    """What people can change in the owner's conversations, and a worker cannot."""
    theirs = Conversation.objects.filter(owner__username="owner", scope="acme")
    return (
        set(theirs.values_list("id", "title", "hidden")),
        set(Session.objects.filter(conversation__in=theirs).values_list("id", "stopped_by", "rating")),
        Decision.objects.count(),
        StoredFile.objects.filter(expires_at__lte=timezone.now()).count(),
    )


@pytest.mark.parametrize("route", CASES)
def test_who_sees_and_who_changes(route, clients, ids, settings):
    case, before = CASES[route], state()
    succeeded, saw, changed, statuses = set(), set(), set(), {}
    for person, client in clients.items():
        settings.UNBROKEN = desk.UNBROKEN | {"GUESTS": person != "nobody"}
        with transaction.atomic(), fake_model(*["Fine."] * 2):
            send = getattr(client, route.split()[0].lower())
            body = {"data": filled(case.body, ids), "content_type": "application/json"} if case.body else {}
            if route in ("POST files", "POST v1/files"):
                body = {"data": {"file": ContentFile(b"words", "a.txt")}}
            reply = send(f"/{filled(case.path, ids)}", **body)
            text, statuses[person] = reply.getvalue().decode(), reply.status_code
            if reply.status_code < 300:
                succeeded.add(person)
            if SECRET in text or (reply.status_code < 300 and case.shown in text):
                saw.add(person)
            if state() != before:
                changed.add(person)
            transaction.set_rollback(True)
    if case.sees is None:
        saw -= OWNER  # the reply to a write may repeat what its writer can read anyway
        case = case._replace(sees=NONE)
    assert (saw, changed) == (case.sees, case.changes), statuses
    assert succeeded == case.sees | case.changes | case.also_succeeds, statuses
    for person in set(PEOPLE) - succeeded:
        expected = {"nobody": (302, 401), "colleague": (403,), "owner": (403,)}.get(person, (404,))
        expected = (404,) if person in case.hidden_from else expected
        assert statuses[person] in ((401, 403) if route == "GET metrics" else expected), (person, statuses)
