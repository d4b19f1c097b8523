"""Pruning, deleting and counting beside live answers: two workers, on each database."""

import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Client
from tests.support.model_server import SILENCE, STOP, Status, chunk
from tests.support.site import NO_LIMITS, Site
from tests.support.waiting import wait_for

USAGE = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 200}}
CHATTY = ["word ", 0.005] * 20_000


@pytest.fixture(scope="module")
def workers(build_site, model, database):
    priced = {"scripted": {"BASE_URL": model.url, "INPUT_PRICE": 3, "OUTPUT_PRICE": 15}}
    site = build_site(database, **NO_LIMITS, MODELS=priced, LEASE_SECONDS=6, GUESTS="on")
    site.python("-m", "tests.support.bulk", 600, "--users", 3, "--long-log", 5000)
    yield site.serve(), site.serve(KEEP_EVENTS_DAYS=25)
    site.close()


def count(site, table, where="1 = 1"):
    return site.sql(f"SELECT count(*) FROM sessions_app_{table} WHERE {where}")[0][0]


def scrape(server):
    reply = server.client("admin").get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain")
    return {
        (sample.name.removeprefix("unbroken_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }


def test_a_worker_prunes_by_itself(workers):
    wait_for(lambda: "Pruned 0 conversations" in workers[1].output)
    assert 0 < count(workers[1].site, "session", "pruned") < 300


def test_metrics_are_for_staff(workers):
    statuses = [workers[0].client(user).get("/metrics").status_code for user in (None, "alice", "admin")]
    assert statuses == [401, 403, 200]


def test_either_worker_counts_for_both(workers, model):
    first, second = (server.client() for server in workers)
    before = scrape(workers[0])
    first.finish(first.create(model.script(["one", STOP, USAGE])))
    second.finish(second.create(model.script(["two", chunk(finish="length"), USAGE])))
    held = second.create(model.script(["half", SILENCE]))
    second.until(held, "text_delta")
    after = scrape(workers[1])
    assert after == scrape(workers[0])
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    assert after["workers", "ready"] == 2
    assert grown["sessions_live", "streaming"] == 1
    assert grown["sessions_ended_total", "scripted", "completed", "stop"] == 1
    assert grown["sessions_ended_total", "scripted", "completed", "length"] == 1
    assert grown["tokens_total", "input", "scripted"] == 2000
    assert grown["cost_total", "scripted"] == pytest.approx(0.012)
    assert grown["first_token_seconds_count", "scripted"] == 2
    assert grown["duration_seconds_bucket", "900.0", "scripted"] == 2
    first.cancel(held)
    first.finish(held)
    code = first.answer(first.create(model.script([Status(400, "no")])))["error"]["code"]
    assert scrape(workers[0])["sessions_ended_total", "scripted", "failed", code] == 1


def test_a_deleted_conversation_is_purged(workers, model):
    alice, site = workers[0].client(), workers[0].site
    alice.until(session := alice.create(model.script(["half", SILENCE])), "text_delta")
    used = count(site, "usagerecord")
    alice.delete(f"/conversations/{alice.snapshot(session)['conversationId']}")
    wait_for(lambda: not count(site, "conversation", "hidden"))
    assert count(site, "event", f"session_id = '{session.replace('-', '')}'") == 0
    assert count(site, "usagerecord") == used + 1


@pytest.mark.slow
@pytest.mark.parametrize(("user", "through"), [("user0", "admin site"), ("user1", "ORM")])
def test_deleting_a_user_stops_their_answers_and_spares_others(workers, model, staff_of, user, through):
    site, bob, gate = workers[0].site, workers[0].client("bob"), threading.Event()
    token = site.manage("create_token", user).stdout.split()[-1]
    user_id = site.sql(f"SELECT id FROM auth_user WHERE username = '{user}'")[0][0]
    spared = bob.create(model.script([*CHATTY[:400], gate, STOP]))
    prompts = [model.script(script) for script in (["quiet", SILENCE], CHATTY, CHATTY, CHATTY, CHATTY)]
    for number, prompt in enumerate(prompts):
        with Client(workers[number % 2].url) as client:
            client.headers["Authorization"] = f"Bearer {token}"
            client.until(client.create(prompt), "text_delta")
    counted = scrape(workers[0])["tokens_total", "output", "large"]
    if through == "ORM":
        site.manage("shell", "-c", f"User.objects.get(username='{user}').delete()")
    else:
        admin, url = staff_of(workers[0]), f"/admin/auth/user/{user_id}/delete/"
        assert "the long log" not in admin.get(url).text
        assert admin.post(url, data={"post": "yes"}).status_code == 302
    assert count(site, "conversation", f"owner_id = {user_id}") == 0
    wait_for(lambda: not count(site, "deleteduser"), 60)
    assert (
        count(site, "session", f"owner_id = {user_id}")
        == count(site, "usagerecord", f"owner_id = {user_id}")
        == 0
    )
    assert all(model.requests[prompt][0].hung_up.wait(30) for prompt in prompts)
    gate.set()
    assert bob.answer(spared)["text"] == "word " * 200
    assert count(site, "event", "session_id NOT IN (SELECT id FROM sessions_app_session)") == 0
    assert scrape(workers[0])["tokens_total", "output", "large"] == counted
    assert "Traceback" not in workers[0].output + workers[1].output


def test_pruning_spares_a_live_answer_and_the_conversation_goes_on(workers, model):
    alice, site, gate = workers[0].client(), workers[0].site, threading.Event()
    snapshot = alice.answer(old := alice.create(model.script(["remembered", STOP])))
    running = alice.create(model.script([*CHATTY[:400], gate, STOP]))
    pruning = Site(site.folder, site.database_url, KEEP_EVENTS_DAYS=0, KEEP_CONVERSATIONS_DAYS=10)
    assert "Removed: " in pruning.manage("prune_sessions").stdout
    gate.set()
    assert len(alice.finish(running)) == count(site, "event")
    assert alice.get(f"/sessions/{old}/stream").status_code == 410
    assert alice.snapshot(old) == snapshot
    alice.finish(alice.follow_up(old, prompt := model.script(["ok", STOP])))
    assert model.requests[prompt][0].body["messages"][1]["content"] == "remembered"
