"""Guests, and front ends on another origin."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.endpoints.manual import example
from tests.support.callers import refusal
from tests.support.client import Client
from tests.support.model_server import SILENCE, STOP
from tests.support.site import NO_LIMITS


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A front end's own server. It is listed as 127.0.0.1, and not as localhost."""
    files = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("front"))
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as front:
        threading.Thread(target=front.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{front.server_port}"
        front.shutdown()


@pytest.fixture(scope="module")
def server(build_site, model, origin):
    site = build_site(**model.settings, **NO_LIMITS, GUESTS="on", CORS_ORIGINS=[origin], LEASE_SECONDS=3)
    yield site.serve()
    site.close()


@pytest.fixture
def front_end(server, browser_for, origin):
    page = browser_for(server, "alice").new_page()
    page.goto(origin)
    page.add_script_tag(content=example("js", server))
    return page


def ask(page, prompt):
    show = "(text, { type }) => window.shown = { text, type }"
    return page.evaluate(f"async prompt => (window.answer = await ask(prompt, {show})).id", prompt)


def until_shown(page, text, event_type):
    page.wait_for_function(
        "([text, type]) => window.shown?.text === text && shown.type === type", arg=[text, event_type]
    )


def listed(client):
    return [each["id"] for each in client.get("/conversations").json()["conversations"]]


def test_the_id_is_a_guests_key_and_the_browser_keeps_the_list(server, alice):
    guest, other = Client(server.url), Client(server.url)
    first = guest.answer(guest.create())
    second = guest.answer(guest.create())
    assert listed(guest) == [second["conversationId"], first["conversationId"]]
    assert listed(other) == other.get("/conversations?q=hello").json()["conversations"] == []
    assert other.answer(first["id"]) == first
    assert guest.delete(f"/conversations/{second['conversationId']}").status_code == 204
    assert listed(guest) == [first["conversationId"]]

    assert refusal(guest.get(f"/sessions/{alice.create()}")) == (404, "not_found")
    assert first["conversationId"] not in listed(alice)


def test_a_bad_token_is_not_taken_for_a_guest(server):
    assert refusal(Client(server.url, "nobody").post("/sessions", json={"prompt": "hi"})) == (
        401,
        "bad_token",
    )


def test_a_guests_retry_is_one_session_with_or_without_the_cookie(server):
    guest, request = Client(server.url), {"json": {"prompt": "hi"}, "headers": {"Idempotency-Key": "r" * 32}}
    replies = [client.post("/sessions", **request) for client in (Client(server.url), guest, guest)]
    assert len({reply.json()["id"] for reply in replies}) == len(listed(guest)) == 1


def test_guests_who_choose_the_same_short_key_get_their_own_sessions(server):
    one, other = Client(server.url), Client(server.url)
    request = {"json": {"prompt": "hi"}, "headers": {"Idempotency-Key": "1"}}
    first, again, others = (guest.post("/sessions", **request).json() for guest in (one, one, other))
    assert first == again != others


def test_a_guests_write_needs_an_absent_own_or_listed_origin(server, origin):
    guest = Client(server.url)
    for allowed in (server.url, origin):
        assert guest.post("/sessions", json={"prompt": "hi"}, headers={"Origin": allowed}).status_code == 201
    session = guest.create()
    for foreign in ("null", "", f"{origin}0", origin.replace("http", "https")):
        for method, path in [("POST", "/sessions"), ("DELETE", f"/sessions/{session}")]:
            reply = guest.request(method, path, json={"prompt": "hi"}, headers={"Origin": foreign})
            assert refusal(reply) == (403, "origin")
            assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_listed_origin_can_read_refusals_but_never_with_credentials(server, origin):
    for method in ("OPTIONS", "POST", "PUT"):
        headers = Client(server.url).request(method, "/sessions", headers={"Origin": origin}).headers
        assert headers["Access-Control-Allow-Origin"] == origin
        assert headers["Access-Control-Expose-Headers"] == "Retry-After"
        assert "Origin" in headers["Vary"]
        assert "Access-Control-Allow-Credentials" not in headers


def test_a_front_end_asks_and_stops(front_end, model):
    ask(front_end, model.script(["上海", "多云", STOP]))
    until_shown(front_end, "上海多云", "done")
    ask(front_end, model.script(["half", SILENCE]))
    until_shown(front_end, "half", "text_delta")
    assert front_end.evaluate("answer.stop().then(reply => reply.status)") == 202
    until_shown(front_end, "half", "cancelled")
    assert front_end.evaluate("ask(' ').catch(error => error.message)") == "prompt is required"


def test_an_event_source_resumes_by_itself_and_stops_at_the_end(front_end, server, model):
    session = ask(front_end, model.script(["lost", SILENCE], ["found", STOP]))
    until_shown(front_end, "lost", "text_delta")
    server.restart()
    until_shown(front_end, "found", "done")
    assert server.client(None).snapshot(session)["lastEventId"] == "5"
    front_end.evaluate(
        "id => { window.left = new EventSource(`${api}/sessions/${id}/stream?after=5`) }", session
    )
    front_end.wait_for_function("left.readyState === EventSource.CLOSED")


def test_another_origin_may_use_a_token_but_not_the_sign_in(front_end, origin, server):
    status = "options => fetch(`${api}/conversations`, options).then(reply => reply.status, () => 'blocked')"
    token = {"headers": {"Authorization": server.client().headers["Authorization"]}}
    assert front_end.evaluate(status, token) == 200
    assert front_end.evaluate(status, {"credentials": "include"}) == "blocked"
    front_end.goto(origin.replace("127.0.0.1", "localhost"))
    front_end.add_script_tag(content=example("js", server))
    assert front_end.evaluate(status, token) == "blocked"
