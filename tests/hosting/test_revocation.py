"""Whatever is open closes once its caller may no longer read it."""

import contextlib
import json
import os
import socket
import threading
import uuid

import httpx
import pytest

from tests.resilience.support import connect, raw_request
from tests.support.callers import new_user
from tests.support.client import Client
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.site import NO_LIMITS

from .people import join, leave, member

PINGS = 6  # by then an open response has been checked several times


@pytest.fixture
def opening():
    """Sends a request, and returns the pieces of a body that stays open."""
    with contextlib.ExitStack() as stack:

        def send(client, method, path, **options):
            reply = stack.enter_context(client.stream(method, path, timeout=20, **options))
            assert reply.status_code == 200, reply.read()
            return reply.iter_bytes()

        yield send


def stays_open(pieces, ping=b"ping"):
    pings = 0
    while pings < PINGS:
        pings += next(pieces).count(ping)


def rest(pieces):
    """Pings come for as long as it is open, so a response that is never closed meets this bound."""
    return b"".join(piece for piece, _ in zip(pieces, range(60), strict=False)), next(pieces, None)


def closes(pieces):
    text, more = rest(pieces)
    assert more is None
    return text


def change_user(host, name, change):
    host.site.sql(f"UPDATE auth_user SET {change} WHERE username = '{name}'")


def revoke_token(host, name, client):
    host.site.sql(f"UPDATE sessions_app_token SET revoked_at = created_at WHERE name = '{name}'")


def sign_out_of_the_admin_site(host, name, client):
    change_user(host, name, "is_staff = true")
    assert client.post("/admin/logout/").status_code in (200, 302)


REVOCATIONS = {
    "token revoked": ("token", revoke_token),
    "deactivated": ("token", lambda host, name, _: change_user(host, name, "is_active = false")),
    "signed out": ("cookie", lambda host, name, client: client.post("/accounts/logout/")),
    "signed out of the admin site": ("cookie", sign_out_of_the_admin_site),
    "password changed": ("cookie", lambda host, name, _: change_user(host, name, "password = 'other'")),
    "refused by a middleware": ("cookie", lambda host, name, _: join(host, name, "banned")),
    "refused by AUTHENTICATE": ("key", lambda host, name, _: change_user(host, name, "first_name = 'x'")),
    "out of the scope": ("token", lambda host, name, _: leave(host, name, "acme")),
}


def client_with(host, name, credential):
    if credential == "cookie":
        return Client(host.url).sign_in(name)
    client = Client(host.url, name)
    if credential == "key":
        client.headers["Authorization"] = f"Key {name}"
    return client


@pytest.mark.parametrize("how", REVOCATIONS)
def test_a_stream_and_a_feed_close_and_a_bystanders_stay(host, model, opening, how):
    (credential, revoke), name = REVOCATIONS[how], member(host)
    client, bystander = client_with(host, name, credential), host.client(member(host))
    mine, theirs = (each.create(model.script(["a", SILENCE])) for each in (client, bystander))
    stream, feed = opening(client, "GET", f"/sessions/{mine}/stream"), opening(client, "GET", "/chat/feed")
    others = opening(bystander, "GET", f"/sessions/{theirs}/stream")
    stays_open(stream)
    revoke(host, name, client)
    closes(stream), closes(feed)
    bystander.cancel(theirs)
    assert b'"type":"cancelled"' in b"".join(others)


def test_a_colleague_loses_only_what_was_shared(each_host, model, opening):
    owner, name = each_host.client(member(each_host)), member(each_host, "readers")
    colleague, gate = each_host.client(name), threading.Event()
    shared, own = (
        each.create(model.script(["a", gate, "secret", STOP, DONE])) for each in (owner, colleague)
    )
    shared_stream, own_stream = (opening(colleague, "GET", f"/sessions/{id}/stream") for id in (shared, own))
    stays_open(shared_stream)
    leave(each_host, name, "readers")
    closes(shared_stream)
    gate.set()
    assert b"secret" in b"".join(own_stream)


@pytest.fixture(scope="module")
def long_log(hosts, model):
    """Its owner's name and its snapshot. It is more than the sockets between client and server hold."""
    client = (host := hosts("sqlite")).client(name := member(host))
    session = client.create(model.script([*(os.urandom(25_000).hex() for _ in range(150)), STOP]))
    return name, client.answer(session)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["conversation", "log", "archive"])
def test_a_download_is_broken_off_and_one_that_is_still_allowed_is_not(host, model, long_log, what):
    (owner, answer), staff = long_log, new_user(host.site)  # of no organisation
    change_user(host, staff, "is_staff = true, is_superuser = true")
    sessions = "/admin/sessions_app/session/"
    action = {"action": "export", "_selected_action": answer["id"]}
    name, method, path, data = {
        "conversation": (owner, "GET", f"/c/{answer['conversationId']}/export.json", None),
        "log": (staff, "GET", f"{sessions}{answer['id']}/export/", None),
        "archive": (staff, "POST", sessions, action),
    }[what]
    slow = httpx.HTTPTransport(socket_options=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)])
    browser = Client(host.url, transport=slow).sign_in(name)

    def read_after(change):
        with browser.stream(method, path, data=data) as reply:
            assert reply.status_code == 200
            change()
            return len(reply.read())

    def revoke():
        if name == owner:
            browser.post("/accounts/logout/")
        change_user(host, name, "is_superuser = false")
        several_checks()

    def several_checks():
        client = host.client(member(host))
        silent = client.create(model.script(["a", SILENCE]))
        with client.stream("GET", f"/sessions/{silent}/stream") as clock:
            stays_open(clock.iter_bytes())

    assert read_after(several_checks) > 7_500_000
    with pytest.raises(httpx.TransportError):
        read_after(revoke)


def test_a_stream_that_is_never_quiet_closes_too(host, model, opening):
    client = host.client(name := member(host))
    stream = opening(client, "GET", f"/sessions/{client.create(model.script(['a', 0.02] * 1000))}/stream")
    revoke_token(host, name, client)
    assert b"".join(stream).count(b"text_delta") < 500


def test_each_other_protocol_ends_in_its_own_error(host, model, opening):
    client = host.client(name := member(host))

    def prompt():
        return model.script(["so far", SILENCE])

    def message(**fields):
        return [{"id": "m1", "role": "user", **fields}]

    chat = {"id": "chat", "messages": message(parts=[{"type": "text", "text": prompt()}])}
    run = {"threadId": str(uuid.uuid4()), "runId": "r1", "messages": message(content=prompt())}
    streams = {
        b'"type":"error"': opening(client, "POST", "/ai-sdk/chat", json=chat),
        b"RUN_ERROR": opening(client, "POST", "/ag-ui", json=run),
        b"response.failed": opening(
            client, "POST", "/v1/responses", json={"input": prompt(), "stream": True}
        ),
    }
    waiting = opening(client, "POST", "/v1/responses", json={"input": prompt()})
    stays_open(waiting, b"\n")
    revoke_token(host, name, client)
    for ending, stream in streams.items():
        assert ending in closes(stream)
    response = json.loads(closes(waiting))
    assert (response["status"], response["output"]) == ("failed", [])
    assert "no longer" in response["error"]["message"]


def test_a_guests_first_request_stays_open_under_the_cookie_that_it_was_given(host, model, opening):
    with Client(host.url) as guest:
        parts = [{"type": "text", "text": model.script(["a", SILENCE])}]
        body = {"id": "chat", "messages": [{"id": "m1", "role": "user", "parts": parts}]}
        stays_open(opening(guest, "POST", "/ai-sdk/chat", json=body))
        assert guest.delete("/ai-sdk/chat/chat/stream").status_code == 202


def test_a_clients_streams_share_one_check_which_does_not_prolong_its_sign_in(host, model, opening):
    client = Client(host.url).sign_in(member(host))
    session = client.create(model.script(["a", SILENCE]))
    streams = [opening(client, "GET", f"/sessions/{session}/stream") for _ in range(40)]

    def requests():
        return host.client(None).get("/own/").text.count("started")

    def expiry():
        key = client.cookies["sessionid"]
        return host.site.sql(f"SELECT expire_date FROM django_session WHERE session_key = '{key}'")

    before, expired_at = requests(), expiry()
    stays_open(streams[-1])
    assert 2 < requests() - before < len(streams)
    assert expiry() == expired_at
    client.cancel(session)


@pytest.mark.slow
def test_without_hooks_a_crowd_takes_turns_and_an_ended_credential_does_not_wait(make_site, model, opening):
    server = make_site(**model.settings, **NO_LIMITS, PING_SECONDS=0.1).serve()
    crowd = server.client()
    session = crowd.create(model.script(["a", SILENCE]))
    with contextlib.ExitStack() as stack:
        for number in range(150):  # a turn now comes round less often than `closes` waits
            connection = stack.enter_context(connect(server))
            connection.sendall(raw_request(f"/sessions/{session}/stream", headers=f"X-Tab: {number}\r\n"))
            assert connection.recv(12) == b"HTTP/1.1 200"
        for how in ("token revoked", "deactivated", "signed out", "password changed"):
            (credential, revoke), name = REVOCATIONS[how], new_user(server.site)
            client = client_with(server, name, credential)
            stream = opening(client, "GET", f"/sessions/{client.create(model.script(['a', SILENCE]))}/stream")
            stays_open(stream)
            revoke(server, name, client)
            closes(stream)
    assert "Traceback" not in server.output
