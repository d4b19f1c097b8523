"""What the previous release stored opens whole and goes on, and its workers can damage nothing newer."""

import contextlib
import subprocess
import threading
import uuid
from types import SimpleNamespace

import pytest

from tests.resilience.support import QUICK, health, release_tools, statuses, tool_runs, workers
from tests.support.client import Client
from tests.support.model_server import CALLS, SILENCE, STOP, Status, call
from tests.support.site import ROOT, Site
from tests.support.waiting import program, wait_for

RELEASE = "bacbe0711976b50c50b672778b5cda696ff535f8"

PRODUCER = """
import asyncio, pathlib
from sessions_app import api

async def answer(context):
    yield api.TextDelta("Counting. ")
    yield api.ToolStart("1", "count", {})
    yield api.ToolResult("1", "ok", "3")
    yield api.TextDelta("There are ")
    while not pathlib.Path("release").exists():
        await asyncio.sleep(0.02)
    yield api.TextDelta("three.")
"""
MODELS = {"once": {"PRODUCER": "shop.answer"}, "again": {"PRODUCER": "shop.answer", "IDEMPOTENT": True}}
DECIDE_AND_STOP = """
from django.contrib.auth.models import User
from sessions_app import api
alice = User.objects.get(username="alice")
api.get({0.waiting!r}, user=alice).decide({0.call_id!r}, approved=True)
api.get({0.stopped!r}, user=alice).cancel()
"""
SEARCH_THE_INDEX = """
from django.contrib.auth.models import User
from sessions_app.store import access, conversations, matching
matching.NEWEST_CONVERSATIONS = 0
listing = access.listed(access.Caller(User.objects.get(username="alice")))
for words in ("brulee", "看看"):
    found = [each.id for each in conversations.page(listing, words).conversations]
    assert len(found) == 1, words
print(*found)
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run([program("git"), "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the previous release: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def sites(request, released, database, model, tmp_path):
    """One data folder and database, with the released code and with today's."""
    url = ""
    if database == "postgres":
        postgres, name = request.getfixturevalue("postgres"), f"old_{uuid.uuid4().hex}"
        postgres.execute(f"CREATE DATABASE {name}")
        url = postgres.url(name)
    settings = {**model.settings, **QUICK, "GUESTS": "on", "MODELS": MODELS}
    (tmp_path / "shop.py").write_text(PRODUCER)
    old = Site(tmp_path, url, {"PYTHONPATH": f"{released}:{tmp_path}"}, **settings).seed()
    new = Site(tmp_path, url, {"PYTHONPATH": f"{ROOT}:{tmp_path}"}, **settings)
    new.servers = old.servers
    with contextlib.closing(old):
        yield old.serve(command=[released / "manage.py", "serve", "--port", "{port}"]), new
    print(*(server.output for server in old.servers))


def ended_sessions(server, model):
    """Each with the client that may read it."""
    alice = server.client()
    with_tool = alice.create(model.script(["看看。", call("quick"), CALLS], ["Done.", STOP]))
    failed = alice.create(model.script([Status(400, {"error": {"message": "No."}})]))
    stopped = alice.create(model.script(["half", SILENCE]))
    alice.until(stopped, "text_delta")
    alice.cancel(stopped)
    list(alice.events(with_tool))
    owners = dict.fromkeys([with_tool, alice.follow_up(with_tool), failed, stopped], "alice")
    return owners | {server.client(None).create(): None}


def live_sessions(server, model):
    alice, word = server.client(), threading.Event()
    live = SimpleNamespace(
        waiting=alice.create(model.script([call("refund"), CALLS], ["Refunded.", STOP])),
        talking=alice.create(
            model.script(["Looking. ", call("quick"), CALLS], ["half", word, "stale", STOP], ["Whole.", STOP])
        ),
        calling=alice.create(
            model.script([call("pay"), call("look_up", call_id="2", index=1), CALLS], ["Paid.", STOP])
        ),
        undecided=alice.create(model.script([call("refund"), CALLS], ["Not refunded.", STOP])),
        stopped=alice.create(model.script(["half", SILENCE])),
        once=alice.create(model="once"),
        again=alice.create(model="again"),
        next_word=word,
    )
    live.call_id = alice.until(live.waiting, "tool_approval")[-1]["toolCallId"]
    wait_for(lambda: alice.snapshot(live.talking)["text"] == "Looking. half")
    wait_for(lambda: alice.snapshot(live.undecided)["phase"] == "waiting")
    wait_for(lambda: all(alice.snapshot(each)["text"].endswith("are ") for each in (live.once, live.again)))
    wait_for(lambda: tool_runs(server.site) == ["look_up", "pay", "quick", "quick"])
    return live


def assert_contains(now, before):
    if isinstance(before, dict):
        for key, value in before.items():
            assert_contains(now[key], value)
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_contains(*pair)
    else:
        assert now == before


def assert_all_go_on(server, live):
    alice = server.client()
    release_tools(server.site)
    alice.decide(live.undecided, alice.until(live.undecided, "tool_approval")[-1]["toolCallId"], False)
    assert statuses(alice.finish(live.undecided)) == {"refund": "denied"}
    assert alice.answer(live.stopped)["phase"] == "cancelled"
    assert alice.answer(live.once)["error"]["code"] == "interrupted"
    assert alice.answer(live.again)["text"] == "Counting. There are three."
    assert alice.answer(live.waiting)["text"] == "Refunded."
    assert alice.answer(live.talking)["text"] == "Looking. Whole."
    assert statuses(alice.finish(live.calling)) == {"pay": "interrupted", "look_up": "ok"}
    assert tool_runs(server.site) == ["look_up", "look_up", "pay", "quick", "quick", "refund"]
    assert "Traceback" not in server.output


def test_ended_waiting_and_running_sessions_are_whole_and_go_on(sites, model, released):
    old, site = sites
    owners, live = ended_sessions(old, model), live_sessions(old, model)
    logs = {each: list(old.client(user).events(each)) for each, user in owners.items()}
    snapshots = {each: old.client(user).snapshot(each) for each, user in owners.items()}
    first = next(iter(owners))
    keyed = {"json": {"prompt": "once"}, "headers": {"Idempotency-Key": "key"}}
    once = old.client().post("/sessions", **keyed).json()["id"]
    list(old.client().events(once))
    listed = old.client().get("/conversations").json()
    export = old.site.python(released / "manage.py", "replay_session", first, "--format", "jsonl").stdout
    with Client(old.url) as browser:
        cookies = browser.sign_in("admin").cookies
    old.kill()
    old.site.python(released / "manage.py", "shell", "-c", DECIDE_AND_STOP.format(live))
    used = site.sql("SELECT session_id, input_tokens, output_tokens FROM sessions_app_usagerecord")

    new = site.serve()
    for each, user in owners.items():
        assert new.client(user).finish(each) == logs[each]
        assert_contains(new.client(user).snapshot(each), snapshots[each])
        assert new.client("bob").get(f"/sessions/{each}").status_code == 404
    assert new.client().post("/sessions", **keyed).json()["id"] == once
    titles = [new.client().get("/conversations").json(), listed]
    assert len({frozenset(each["title"] for each in page["conversations"]) for page in titles}) == 1
    assert set(used) <= set(
        site.sql("SELECT session_id, input_tokens, output_tokens FROM sessions_app_usagerecord")
    )
    assert_all_go_on(new, live)

    prompt = model.script(["Again.", STOP])
    assert new.client().answer(new.client().follow_up(first, prompt))["text"] == "Again."
    assert "quick ran" in str(model.requests[prompt][0].body["messages"])
    with Client(new.url) as browser:
        browser.cookies = cookies
        assert (
            "看看。"
            in browser.get(f"/admin/sessions_app/session/{first}/change/", follow_redirects=True).text
        )
    (site.folder / "export.jsonl").write_text(export)
    assert "看看。" in site.manage("replay_session", "export.jsonl", "--speed", "1000").stdout
    site.manage("replay_session", live.talking, "--verify")


def test_old_logs_are_packed_and_indexed_in_the_background(sites, model):
    old, site = sites
    owners = ended_sessions(old, model)
    first = next(iter(owners))

    def streams(server):
        paths = [
            (user, f"/sessions/{each}/stream?after={n}") for each, user in owners.items() for n in (0, 1)
        ]
        return [server.client(user).get(path).content for user, path in paths]

    before = streams(old)
    conversation = old.client().snapshot(first)["conversationId"]
    old.client().patch(f"/conversations/{conversation}", json={"title": "Crème brûlée"})
    times = site.sql(
        f"SELECT at FROM sessions_app_event WHERE session_id = '{uuid.UUID(first).hex}' ORDER BY number"
    )
    old.kill()
    site.sql("UPDATE sessions_app_session SET ended_at = '2020-01-01 00:00:00'")

    new = site.serve()
    wait_for(lambda: not site.sql("SELECT 1 FROM sessions_app_session WHERE NOT packed OR text <> ''"), 60)
    assert site.sql("SELECT count(*) FROM sessions_app_event") == [(0,)]
    assert streams(new) == before
    with Client(new.url) as browser:
        events = browser.sign_in("admin").get(f"/admin/sessions_app/session/{first}/events/").json()["events"]
    assert [(event["at"],) for event in events] == times
    assert site.manage("shell", "-v0", "-c", SEARCH_THE_INDEX).stdout.split() == [conversation]
    site.manage("replay_session", first, "--verify")
    assert new.client().answer(new.client().follow_up(first))["phase"] == "completed"
    assert "Traceback" not in new.output


def test_a_worker_that_is_left_running_drops_out(sites, model):
    old, site = sites
    ended_sessions(old, model)
    live = live_sessions(old, model)
    new = site.serve()
    live.next_word.set()
    site.manage("shell", "-c", DECIDE_AND_STOP.format(live))
    assert_all_go_on(new, live)

    wait_for(lambda: "has_lifeline" in old.output, what="the old worker's try to register")
    assert (health(old), workers(site)) == (503, {new.process.pid})
    assert old.client().post("/sessions", json={"prompt": "hello"}).status_code == 503

    session = new.client().create(model.script(["half", SILENCE]))
    new.client().until(session, "text_delta")
    new.kill()  # so that only the old one could take it over
    tries, events = old.output.count("has_lifeline"), site.sql("SELECT count(*) FROM sessions_app_event")
    wait_for(lambda: old.output.count("has_lifeline") > tries + 10)
    assert site.sql("SELECT count(*) FROM sessions_app_event") == events
    new.start().client().cancel(session)
    assert new.client().answer(session)["phase"] == "cancelled"
