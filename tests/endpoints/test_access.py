"""Every endpoint as its owner, a stranger and nobody, by token and by sign-in."""

import uuid

import pytest

from tests.support.callers import new_user, refusal
from tests.support.client import Client

# In an order in which the owner can make them all.
OWNED = [
    ("GET", "/sessions/{session}", None, 200),
    ("GET", "/sessions/{session}/stream", None, 200),
    ("POST", "/sessions/{session}/approvals/{call}", {"approved": False}, 202),
    ("DELETE", "/sessions/{session}", None, 202),
    ("POST", "/sessions", {"prompt": "hi", "conversationId": "{conversation}"}, 201),
    ("GET", "/conversations/{conversation}", None, 200),
    ("PATCH", "/conversations/{conversation}", {"title": "renamed"}, 200),
    ("DELETE", "/conversations/{conversation}", None, 204),
]
ALL = [("POST", "/sessions", {"prompt": "hi"}, 201), ("GET", "/conversations", None, 200), *OWNED]
WRITES = [request for request in ALL if request[0] != "GET"]


def ask(client, request, ids, **options):
    method, path, body, _ = request
    body = body and {key: value and value.format(**ids) for key, value in body.items()}
    with client.stream(method, path.format(**ids), json=body, **options) as reply:
        if reply.headers.get("Content-Type") != "text/event-stream":
            reply.read()
        return reply


def waiting_session(client):
    session = client.create("approve this", model="demo")
    call = client.until(session, "tool_approval")[-1]["toolCallId"]
    return {"session": session, "call": call, "conversation": client.snapshot(session)["conversationId"]}


@pytest.fixture(scope="module")
def ids(shared_server):
    """A session of alice's, which nothing in this file may change."""
    alice = shared_server().client("alice")
    ids = waiting_session(alice)
    before = alice.get(f"/conversations/{ids['conversation']}").json()
    yield ids
    assert alice.get(f"/conversations/{ids['conversation']}").json() == before


@pytest.fixture(params=["token", "cookie"])
def client_of(request, server):
    return server.client if request.param == "token" else lambda user: Client(server.url).sign_in(user)


def test_the_owner_may_do_everything(client_of):
    alice = client_of("alice")
    own = waiting_session(alice)
    for request in ALL:
        assert ask(alice, request, own).status_code == request[-1], request


@pytest.mark.parametrize("stranger", ["bob", "admin"])
def test_to_a_stranger_it_is_as_unknown_as_what_does_not_exist(client_of, ids, stranger):
    client = client_of(stranger)
    for request in OWNED:
        reply = ask(client, request, ids)
        assert refusal(reply) == (404, "not_found"), request
        for unknown in (uuid.uuid4(), "nonsense"):
            assert ask(client, request, dict.fromkeys(ids, unknown)).content == reply.content
    assert ids["conversation"] not in client.get("/conversations", params={"q": "approve"}).text


@pytest.mark.parametrize(
    ("authorization", "code"),
    [
        (None, "unauthenticated"),
        ("Basic YWxpY2U6eA==", "unauthenticated"),
        ("Bearer", "bad_token"),
        ("Bearer wrong", "bad_token"),
        ("Bearer 上海".encode(), "bad_token"),
    ],
)
def test_nobody_is_asked_to_sign_in(server, ids, authorization, code):
    headers = {"Authorization": authorization} if authorization else {}
    for request in ALL:
        reply = ask(server.client(None), request, ids, headers=headers)
        assert (*refusal(reply), reply.headers["WWW-Authenticate"]) == (401, code, "Bearer"), request


def test_a_signed_in_write_needs_the_csrf_token_and_our_origin(server, ids):
    alice = Client(server.url).sign_in("alice")
    for headers in ({"X-CSRFToken": ""}, {"X-CSRFToken": "a" * 32}, {"Origin": "http://localhost:1"}):
        for request in WRITES:
            assert refusal(ask(alice, request, ids, headers=headers)) == (403, "csrf"), request
    assert refusal(alice.get("/conversations", headers={"Authorization": "Bearer x"})) == (401, "bad_token")


def test_a_token_is_read_as_people_type_it(server):
    reply = server.client(None).get("/conversations", headers={"authorization": "bearer   ub_test_alice"})
    assert (reply.status_code, reply.headers["Cache-Control"]) == (200, "no-store")
    assert "Set-Cookie" not in reply.headers


def test_a_revoked_token_stops_working_at_once(server):
    user = new_user(server.site)
    assert server.client(user).get("/conversations").status_code == 200
    server.site.sql(f"UPDATE sessions_app_token SET revoked_at = created_at WHERE name = '{user}'")
    assert refusal(server.client(user).get("/conversations")) == (401, "bad_token")


def test_an_inactive_user_is_refused_at_once(server, client_of):
    user = new_user(server.site)
    client = client_of(user)
    assert client.get("/conversations").status_code == 200
    server.site.sql(f"UPDATE auth_user SET is_active = false WHERE username = '{user}'")
    assert refusal(client.get("/conversations"))[0] == 401


def test_readiness_needs_no_sign_in(server):
    assert server.client(None).get("/healthz").json() == {"status": "ok"}
    assert server.client(None).head("/healthz").status_code == 200


def test_no_other_origin_may_read_by_default(alice):
    for method in ("GET", "OPTIONS"):
        reply = alice.request(method, "/conversations", headers={"Origin": "http://localhost:1"})
        assert "Access-Control-Allow-Origin" not in reply.headers
