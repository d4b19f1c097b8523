from concurrent.futures import ThreadPoolExecutor

from tests.support.client import types
from tests.support.model_server import chunk
from tests.support.waiting import wait_for

from .support import FINE, TOOLS, Mark, calling, goes_on, results, usage


def test_an_approval_survives_a_crash_and_runs_once_however_often_it_is_given(make_site, model, database):
    site = make_site(database, **model.settings, TOOLS=TOOLS)
    first = site.serve()
    mark = Mark(first)
    prompt = model.script(
        [chunk({"reasoning_content": "hm"}), *calling(("refund", {"mark": mark.name}))], FINE
    )
    session = first.client().create(prompt)
    call_id = first.client().until(session, "tool_approval")[-1]["toolCallId"]
    first.kill()
    clients = [first.start().client(), site.serve().client()]
    assert (clients[1].snapshot(session)["phase"], mark.runs()) == ("waiting", 0)

    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda client: client.decide(session, call_id).status_code, clients * 6)
        assert set(replies) == {202}
    events = clients[0].finish(session)
    assert types(events)[2:] == ["tool_approval", "tool_start", "tool_result", "text_delta", "done"]
    assert (mark.runs(), len(model.requests[prompt])) == (1, 2)
    sent = model.requests[prompt][1].body["messages"][1]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["id"]) == ("hm", "c0")


def test_calls_are_decided_one_by_one_while_others_run(alice, model, server):
    yes, no, running = Mark(server), Mark(server), Mark(server)
    calls = [
        ("refund", {"mark": yes.name}),
        ("refund", {"mark": no.name}),
        ("wait", {"mark": running.name, "until": yes.name}),
    ]
    prompt = model.script(calling(*calls), FINE)
    session = alice.create(prompt)
    first, second, _ = (event["toolCallId"] for event in alice.until(session, "tool_start")[1:])
    assert alice.snapshot(session)["phase"] == "streaming"
    alice.decide(session, first)
    wait_for(lambda: alice.snapshot(session)["phase"] == "waiting")
    alice.decide(session, second, False, reason="Too much.")
    assert [status for status, _ in results(alice.answer(session))] == ["ok", "denied", "ok"]
    assert model.requests[prompt][1].body["messages"][3]["content"] == "The user denied this call. Too much."
    assert (yes.runs(), no.runs()) == (1, 0)


def test_nobody_is_asked_about_a_call_that_cannot_run(ask, alice, server):
    mark = Mark(server)
    answer, _ = ask(calling(("refund", {"mark": mark.name, "amount": "all"})), FINE)
    assert "tool_approval" not in types(alice.finish(answer["id"]))
    assert (results(answer)[0][0], mark.runs()) == ("error", 0)


def test_stop_denies_what_is_undecided_before_it_closes_what_runs(alice, model, server):
    mark, running = Mark(server), Mark(server)
    session = alice.create(
        model.script(calling(("wait", {"mark": running.name}), ("refund", {"mark": mark.name})))
    )
    wait_for(running.runs)
    alice.cancel(session)
    assert [event["status"] for event in alice.finish(session)[-3:-1]] == ["denied", "interrupted"]
    goes_on(alice, model, session)
    assert mark.runs() == 0


def test_a_session_that_waits_counts_toward_the_token_budget(make_site, model):
    server = make_site(**model.settings, TOOLS=TOOLS, MAX_TOKENS_PER_DAY=1000).serve()
    *calls, done = calling(("refund", {"mark": "never"}))
    session = server.client().create(model.script([*calls, usage(5000, 100), done]))
    server.client().until(session, "tool_approval")
    follow_up = {"prompt": "go on", "conversationId": server.client().snapshot(session)["conversationId"]}
    assert server.client().post("/sessions", json=follow_up).json()["code"] == "token_budget"
    assert server.client().snapshot(session)["phase"] == "waiting"
