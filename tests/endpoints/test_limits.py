"""Each caller's limits, with two workers on each database. The `workers` fixture sets them."""

import contextlib

import pytest

from tests.support.callers import at_once, new_user, refusal, statuses
from tests.support.client import Client
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.waiting import wait_for


def send(client, prompt="hello", key=""):
    return client.post("/sessions", json={"prompt": prompt}, headers={"Idempotency-Key": key})


def assert_limited(reply, code, words, longest_wait):
    assert refusal(reply) == (429, code)
    assert words in reply.json()["error"]
    assert 1 <= int(reply.headers["Retry-After"]) <= longest_wait


def using(model, tokens):
    usage = {"prompt_tokens": 100, "completion_tokens": tokens - 100}
    return model.script(["ok", STOP, {"choices": [], "usage": usage}, DONE])


def age_usage(site, session):
    key = session.replace("-", "")
    site.sql(
        f"UPDATE sessions_app_usagerecord SET started_at = '2020-01-01 00:00:00' WHERE session_id = '{key}'"
    )


def test_active_sessions(workers, pair, model):
    prompt = model.script([SILENCE])
    replies = at_once(lambda n: send(pair[n % 2], prompt, f"key {n}"), range(8))
    assert statuses(replies) == [201] * 3 + [429] * 5
    assert_limited(send(pair[0]), "too_many_active", "too many answers running (the limit is 3)", 5)
    assert send(workers[0].client(new_user(workers[0].site))).status_code == 201
    for n, reply in enumerate(replies):
        if reply.is_success:
            assert send(pair[0], prompt, f"key {n}").content == reply.content
    for session in [reply.json()["id"] for reply in replies if reply.is_success]:
        pair[1].cancel(session)
        pair[1].finish(session)
    assert send(pair[0]).status_code == 201


def test_a_waiting_session_is_not_active(pair, hanging):
    waiting = pair[0].create("approve", model="demo")
    pair[0].until(waiting, "tool_approval")
    for client in (*pair, pair[0]):
        hanging(client)
    body = {"prompt": "x", "conversationId": pair[0].snapshot(waiting)["conversationId"]}
    assert refusal(pair[1].post("/sessions", json=body)) == (429, "too_many_active")
    assert pair[0].snapshot(waiting)["phase"] == "waiting", "a refused message must cancel nothing"


def test_starts_a_minute_outlive_their_conversations(workers, pair):
    ended = [pair[n % 2].answer(send(pair[n % 2], key=f"key {n}").json()["id"]) for n in range(4)]
    for answer in ended[1:]:
        pair[0].delete(f"/conversations/{answer['conversationId']}")
    wait_for(lambda: not workers[0].site.sql("SELECT 1 FROM sessions_app_conversation WHERE hidden"))
    assert statuses(at_once(send, pair * 2)) == [201, 429, 429, 429]
    assert_limited(send(pair[1]), "too_many_starts", "too fast (the limit is 5 a minute)", 60)
    assert send(pair[1], key="key 0").json()["id"] == ended[0]["id"]
    age_usage(workers[0].site, ended[0]["id"])
    assert send(pair[1]).status_code == 201


def test_streams(pair, hanging):
    session = hanging(pair[0])

    def open_stream(client):
        return client.send(client.build_request("GET", f"/sessions/{session}/stream"), stream=True)

    def admitted(client):
        reply = open_stream(client)
        return reply if reply.is_success else reply.close()

    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(contextlib.closing(wait_for(lambda c=c: admitted(c)))) for c in pair]
        for client in pair:
            reply = client.get(f"/sessions/{session}/stream")
            assert_limited(reply, "too_many_streams", "too many answers open (the limit is 2)", 5)
        assert pair[0].snapshot(session)["text"] == "half"
        held[0].close()
        wait_for(lambda: admitted(pair[1])).close()


@pytest.mark.parametrize("guests", [False, True])
def test_racing_streams(workers, pair, model, guests):
    pair = [Client(worker.url) for worker in workers] if guests else pair
    session = pair[0].create(model.script([SILENCE]))
    path = f"/sessions/{session}/stream"
    replies = at_once(lambda client: client.send(client.build_request("GET", path), stream=True), pair * 4)
    assert statuses(replies) == [200] * 2 + [429] * 6
    assert pair[1].cancel(session).status_code == 202
    assert sum(b'"cancelled"' in reply.read() for reply in replies) == 2
    wait_for(lambda: not workers[0].site.sql("SELECT 1 FROM sessions_app_openstream WHERE owner_id IS NULL"))


def test_a_dead_workers_streams_stop_counting(make_site, model):
    server = make_site(**model.settings, MAX_STREAMS_PER_USER=1, LEASE_SECONDS=2).serve()
    alice = server.client()
    session = alice.create(model.script([SILENCE]))
    with alice.stream("GET", f"/sessions/{session}/stream"):
        assert refusal(alice.get(f"/sessions/{session}/stream")) == (429, "too_many_streams")
        server.restart()
    alice.cancel(session)
    wait_for(lambda: alice.get(f"/sessions/{session}/stream").status_code == 200)


def test_tokens_a_day(workers, pair, model):
    first = pair[0].answer(pair[0].create(using(model, 900)))
    assert_limited(
        send(pair[1], "x" * 600), "token_budget", "about 200 tokens, and only 100 are left", 24 * 3600
    )
    pair[1].finish(pair[1].create(using(model, 101)))
    for client in pair:
        assert_limited(send(client), "token_budget", "allowance of 1,000 tokens is used up", 24 * 3600)
    age_usage(workers[0].site, first["id"])
    assert send(pair[0]).status_code == 201


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_stopped_and_failed_answers_count_toward_tokens_and_cost(workers, pair, model, ending):
    fault = {"choices": [], "error": {"message": "busy"}}
    session = pair[0].create(model.script(["word " * 1000, fault if ending == "failed" else SILENCE]))
    if ending == "cancelled":
        wait_for(lambda: len(pair[0].snapshot(session)["text"]) == 5000)
        pair[1].cancel(session)
    answer = pair[1].answer(session)
    usage = answer["usage"]
    assert (answer["phase"], usage["estimated"]) == (ending, True)
    assert refusal(send(pair[1])) == (429, "token_budget")
    query = f"SELECT cost FROM sessions_app_usagerecord WHERE session_id = '{session.replace('-', '')}'"
    cost = (usage["inputTokens"] * 2 + usage["outputTokens"] * 10) / 1e6
    assert workers[0].site.sql(query) == [(pytest.approx(cost),)]


def test_a_message_that_can_never_fit_is_not_told_to_wait(pair):
    reply = send(pair[0], "x" * 3300)
    assert (refusal(reply), "Retry-After" in reply.headers) == ((413, "token_budget"), False)
    assert "about 1,100 tokens, more than a whole day's allowance of 1,000" in reply.json()["error"]


def test_running_answers_have_their_input_set_aside(pair, model):
    prompt = model.script([SILENCE])
    replies = at_once(lambda n: send(pair[n % 2], prompt + " " * 1200), range(3))
    assert statuses(replies) == [201, 201, 429]
    for reply in filter(lambda each: each.is_success, replies):
        pair[0].cancel(reply.json()["id"])


def test_a_full_worker_refuses_new_sessions_but_answers_repeats(make_site, model):
    alice = make_site(**model.settings, MAX_ACTIVE_PER_WORKER=2).serve().client()
    prompt = model.script([SILENCE])
    replies = at_once(lambda n: send(alice, prompt, f"key {n}"), range(5))
    assert statuses(replies) == [201] * 2 + [503] * 3
    for n, reply in enumerate(replies):
        if reply.is_success:
            assert send(alice, prompt, f"key {n}").content == reply.content
            running = reply.json()["id"]
        else:
            assert (refusal(reply)[1], reply.headers["Retry-After"]) == ("overloaded", "1")
    alice.cancel(running)
    wait_for(lambda: send(alice).status_code == 201)
