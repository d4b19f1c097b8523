"""No guest can take what all guests share. A proxy's header gives each test its own addresses."""

import contextlib
import itertools
import secrets

import pytest

from tests.support.callers import refusal
from tests.support.client import Client
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.waiting import wait_for

_networks = itertools.count(1)


@pytest.fixture(scope="module")
def server(build_site, model, database):
    site = build_site(
        database, **model.settings, GUESTS="on", MAX_STREAMS_PER_USER=8, MAX_STARTS_PER_MINUTE=16
    )
    yield site.serve("--proxy-headers")
    site.close()


@pytest.fixture(autouse=True)
def stack(server):
    """Closes what a test left open, and begins the guests' day afresh."""
    with contextlib.ExitStack() as stack:
        yield stack
    for (session,) in server.site.sql("SELECT id FROM sessions_app_session WHERE ended_at IS NULL AND guest"):
        server.client(None).cancel(session)
        wait_for(lambda s=session: server.client(None).snapshot(s)["phase"] in ("cancelled", "completed"))
    server.site.sql("DELETE FROM sessions_app_usagerecord")
    wait_for(lambda: not server.site.sql("SELECT 1 FROM sessions_app_openstream"))


def network():
    """Its hosts all have other addresses."""
    prefix = f"2001:db8:0:{next(_networks):x}"
    return (f"{prefix}::{host:x}" for host in itertools.count(1))


def guest(server, at=None, **headers):
    client = Client(server.url)
    client.headers.update({"X-Forwarded-For": next(at or network()), **headers})
    return client


def send(client, prompt="hello"):
    return client.post("/sessions", json={"prompt": prompt})


def assert_refused(reply, code, *words):
    assert refusal(reply) == (429, code)
    assert all(each in reply.json()["error"] for each in words), reply.text
    assert int(reply.headers["Retry-After"]) > 0
    assert (reply.json().get("sharedBy") == "network") == ("your network" in reply.text)


def test_active_answers_follow_the_browser_the_key_and_the_network(server, model):
    prompt, office = model.script([SILENCE]), network()
    browser = guest(server, office)
    browser.create(prompt), browser.create(prompt)
    browser.headers["X-Forwarded-For"] = next(network())
    assert_refused(send(browser), "too_many_active", "You have too many answers running (the limit is 2)")
    key = {"X-Guest-Key": secrets.token_hex()}
    guest(server, office, **key).create(prompt), guest(server, office, **key).create(prompt)
    assert_refused(send(guest(server, **key)), "too_many_active", "You have")
    assert_refused(send(guest(server, office)), "too_many_active", "Guests on your network", "limit is 4")
    for _ in range(4):
        guest(server).create(prompt)
    assert_refused(send(guest(server)), "too_many_active", "All guests share this limit", "limit is 8")
    assert send(server.client("alice")).status_code == 201


def test_starts(server):
    hasty = guest(server)
    for _ in range(4):
        hasty.finish(hasty.create())
    assert_refused(send(hasty), "too_many_starts", "You are sending too fast (the limit is 4 a minute)")
    assert send(guest(server)).status_code == 201


def test_idle_streams_and_feeds_lock_out_no_other_guest(server, model, stack):
    def hold(client, path, times):
        return [stack.enter_context(client.stream("GET", path)).status_code for _ in range(times)]

    office = network()
    hoarder = guest(server, office)
    path = f"/sessions/{hoarder.create(model.script([SILENCE]))}/stream"
    assert hold(hoarder, "/chat/feed", 3) == hold(hoarder, path, 3) == [200, 200, 429]
    assert_refused(hoarder.get(path), "too_many_streams", "You have too many answers open (the limit is 2)")
    colleague = guest(server, office)
    assert colleague.answer(colleague.create())["phase"] == "completed"
    elsewhere = network()
    assert [hold(guest(server, elsewhere), path, 1) for _ in range(3)] == [[200], [200], [429]]
    other = guest(server)
    assert other.answer(other.create())["phase"] == "completed"


def test_tokens(server, model):
    def spend(client, tokens):
        usage = {"prompt_tokens": tokens - 1, "completion_tokens": 1}
        client.finish(client.create(model.script(["ok", STOP, {"choices": [], "usage": usage}, DONE])))

    office = network()
    first = guest(server, office)
    assert refusal(send(first, "x" * 3_000_000)) == (413, "token_budget")
    spend(first, 100_000)
    assert_refused(send(first), "token_budget", "allowance of 100,000 tokens is used up", "renews in")
    spend(guest(server, office), 150_000)
    assert_refused(send(guest(server, office)), "token_budget", "250,000 tokens for guests on your network")
    spend(guest(server), 750_000)
    assert_refused(send(guest(server)), "token_budget", "All guests share this limit")


def test_a_guests_marks_are_hashes_and_go_with_their_day(server):
    key, site = secrets.token_hex(), server.site
    client = guest(server, iter(["203.0.113.9"]), **{"X-Guest-Key": key})
    client.finish(client.create())
    stored = str(site.sql("SELECT * FROM sessions_app_guestsession"))
    assert len(stored) > 64
    assert key[:32] not in stored
    assert "203.0.113" not in stored
    site.sql("UPDATE sessions_app_guestsession SET started_at = '2020-01-01 00:00:00'")
    site.manage("prune_sessions")
    assert site.sql("SELECT * FROM sessions_app_guestsession") == []
