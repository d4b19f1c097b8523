"""Several workers on one database: reading and stopping across them, crashes and freezes."""

import signal
import threading

import pytest

from tests.resilience.support import QUICK, Reader, freeze, release_tools, statuses, tool_runs, workers
from tests.support.client import fold, types
from tests.support.model_server import CALLS, SILENCE, STOP, call
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shared_pair(build_site, model, database):
    site = build_site(database, **model.settings, **QUICK)
    yield site.serve(wait=False), site.serve()
    site.close()


@pytest.fixture
def pair(shared_pair):
    """Two workers without Redis. A test may kill the first."""
    first, second = shared_pair
    for name in ("runs", "release"):
        (first.site.folder / name).unlink(missing_ok=True)
    if first.process.poll() is not None:
        first.start()
    wait_for(lambda: workers(first.site) == {first.process.pid, second.process.pid}, 90)
    yield first, second
    print(first.output, second.output)
    assert "Traceback" not in first.output + second.output


def test_another_worker_reads_and_stops(pair, model):
    first, second = pair
    prompt = model.script(["half", SILENCE])
    reader = Reader(first.client().create(prompt), second).sees("half")
    assert second.client().cancel(reader.session).json() == {"phase": "cancelling"}
    assert types(reader.finish(first)) == ["start", "text_delta", "cancelled"]
    assert model.requests[prompt][0].hung_up.wait(30)


def test_another_worker_approves_while_a_tool_runs(pair, model):
    first, second = pair
    prompt = model.script([call("pay"), call("refund", call_id="2", index=1), CALLS], ["ok", STOP])
    session = first.client().create(prompt)
    call_id = second.client().until(session, "tool_approval")[-1]["toolCallId"]
    assert second.client().decide(session, call_id).status_code == 202
    wait_for(lambda: tool_runs(first.site) == ["pay", "refund"])
    release_tools(first.site)
    assert statuses(second.client().finish(session)) == {"pay": "ok", "refund": "ok"}


def test_a_crash_costs_no_answer_and_repeats_no_tool(pair, model):
    first, second = pair
    site, client = first.site, first.client()
    ten = [piece for n in range(10) for piece in (f"{n} ", 0.01)]
    talking = model.script(["Looking. ", call("quick"), CALLS], [*ten, SILENCE], ["Whole.", STOP])
    calling = model.script([call("pay"), call("look_up", call_id="2", index=1), CALLS], ["ok", STOP])
    stopped = model.script(["half", SILENCE])
    asking = model.script([call("refund"), CALLS], ["ok", STOP])
    readers = [Reader(client.create(prompt), first, second) for prompt in (talking, calling, stopped, asking)]
    readers[0].sees("9 "), readers[2].sees("half")
    call_id = client.until(readers[3].session, "tool_approval")[-1]["toolCallId"]
    wait_for(lambda: tool_runs(site) == ["look_up", "pay", "quick"])

    first.kill()
    release_tools(site)
    second.client().cancel(readers[2].session)
    second.client().decide(readers[3].session, call_id)
    talked, called, cancelled, approved = (reader.finish(second) for reader in readers)

    assert types(talked)[3:] == ["tool_result", "text_delta", "recovered", "text_delta", "done"]
    assert fold(talked)["text"] == "Looking. Whole."
    assert model.requests[talking][1].body["messages"] == model.requests[talking][2].body["messages"]
    assert statuses(called) == {"pay": "interrupted", "look_up": "ok"}
    assert "outcome is unknown" in str(model.requests[calling][1].body["messages"])
    assert (types(cancelled), len(model.requests[stopped])) == (["start", "text_delta", "cancelled"], 1)
    assert "recovered" not in types(approved)
    assert tool_runs(site) == ["look_up", "look_up", "pay", "quick", "refund"]


def test_a_worker_that_thaws_after_a_takeover_writes_nothing_and_runs_no_tool(pair, model):
    first, second = pair
    stale, fresh = threading.Event(), threading.Event()
    prompt = model.script(["old", stale, "stale", call("quick"), CALLS], ["new", fresh, STOP])
    reader = Reader(first.client().create(prompt), second).sees("old")
    own_reader = Reader(reader.session, first).sees("old")
    freeze(first)
    stale.set()
    reader.sees("new")
    first.signal(signal.SIGCONT)
    wait_for(lambda: first.process.pid in workers(first.site), what="a new lease")
    fresh.set()
    assert own_reader.finish(first) == reader.finish(second)
    assert (reader.text, fold(reader.events)["text"], tool_runs(first.site)) == ("oldnew", "new", [])
    assert first.client().answer(first.client().create())["text"] == "Hello."


def test_the_third_crash_ends_the_answer(make_site, model):
    server = make_site(**model.settings, LEASE_SECONDS=1).serve()
    prompt = model.script(["one", SILENCE], ["two", SILENCE], ["three", SILENCE])
    reader = Reader(server.client().create(prompt), server)
    for text in ("one", "two", "three"):
        reader.sees(text)
        server.restart()
    answer = fold(reader.finish(server))
    assert (answer["error"]["code"], answer["text"], answer["recoveries"]) == (
        "recovery_exhausted",
        "three",
        2,
    )


def test_time_without_a_worker_does_not_count_toward_the_answers_limit(make_site, model):
    server = make_site(**model.settings, **QUICK).serve()
    session = server.client().create(model.script(["half", SILENCE], ["whole", STOP]))
    server.client().until(session, "text_delta")
    server.signal(signal.SIGINT)
    server.process.wait()
    server.site.sql("UPDATE sessions_app_event SET at = at - 7200000")
    answer = server.start().client().answer(session)
    assert (answer["phase"], answer["text"]) == ("completed", "whole")


def test_no_tool_starts_after_a_stop_through_another_worker(shared_pair, model):
    producing, other = shared_pair
    gate, before = threading.Event(), tool_runs(producing.site)
    session = producing.client().create(model.script(["one", gate, call("quick"), CALLS], ["two", STOP]))
    producing.client().until(session, "text_delta")
    assert other.client().cancel(session).status_code == 202
    gate.set()
    assert other.client().answer(session)["phase"] == "cancelled"
    assert tool_runs(producing.site) == before
