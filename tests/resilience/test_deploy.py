"""SIGTERM, Ctrl-C and rolling restarts."""

import signal
import threading

import pytest

from tests.resilience.support import (
    QUICK,
    Reader,
    crashes,
    health,
    release_tools,
    statuses,
    tool_runs,
    workers,
)
from tests.support.client import fold, types
from tests.support.model_server import CALLS, SILENCE, STOP, call
from tests.support.waiting import wait_for


def test_a_draining_worker_refuses_creates_and_goes_on_with_all_else(make_site, model):
    site = make_site(**model.settings, **QUICK | {"LEASE_SECONDS": 600}, DRAIN_SECONDS=600)
    server, gate = site.serve(), threading.Event()
    client = server.client()
    talking = Reader(client.create(model.script(["a", gate, "b", STOP])), server).sees("a")
    endless = client.create(model.script(["a", SILENCE]))
    asking = client.create(model.script([call("refund"), CALLS], ["ok", STOP]))
    call_id = client.until(asking, "tool_approval")[-1]["toolCallId"]
    release_tools(site)

    server.signal(signal.SIGTERM)
    wait_for(lambda: site.sql("SELECT draining FROM sessions_app_worker") == [(1,)], what="the worker's row")
    refusal = client.post("/sessions", json={"prompt": "hello"})
    assert (refusal.status_code, refusal.json()["code"], health(server)) == (503, "draining", 503)
    assert refusal.headers["Retry-After"]
    client.cancel(endless), client.decide(asking, call_id)
    assert client.answer(endless)["phase"] == "cancelled"
    assert client.answer(asking)["text"] == "ok"

    gate.set()
    assert server.process.wait(30) == 0
    talking.join(30)
    assert (types(talking.events), talking.text) == (["start", "text_delta", "done"], "ab")
    assert (talking.connections, workers(site)) == (1, set())


@pytest.mark.slow
def test_rolling_restarts_hand_an_answer_on_and_count_as_no_crash(make_site, model, database):
    site = make_site(database, **model.settings, LEASE_SECONDS=600, DRAIN_SECONDS=0.1)
    old, new = site.serve(), site.serve(wait=False)
    takes = [f"take {n} " for n in range(4)]
    prompt = model.script(*([take, SILENCE] for take in takes), ["whole", STOP])
    reader = Reader(old.client().create(prompt), old, new)
    for take in takes:
        reader.sees(take)
        wait_for(lambda server=new: health(server) == 200, 90)
        old.signal(signal.SIGTERM)
        assert old.process.wait(30) == 0
        wait_for(lambda take=take: len(model.requests[prompt]) > takes.index(take) + 1)
        old, new = new, old if take is takes[-1] else old.start(wait=False)
    answer = fold(reader.finish(old))
    assert (answer["phase"], answer["text"], answer["recoveries"], crashes(site)) == (
        "completed",
        "whole",
        4,
        0,
    )


def test_ctrl_c_does_not_wait_even_for_a_tool_that_will_not_stop(make_site, model):
    site = make_site(**model.settings, **QUICK | {"LEASE_SECONDS": 600}, DRAIN_SECONDS=600)
    server = site.serve()
    reader = Reader(server.client().create(model.script([call("stubborn"), CALLS], ["ok", STOP])), server)
    wait_for(lambda: tool_runs(site))
    server.signal(signal.SIGINT)
    assert server.process.wait(30) == 0
    assert "Traceback" not in server.output
    assert statuses(reader.finish(server.start())) == {"stubborn": "interrupted"}
    assert (tool_runs(site), crashes(site)) == (["stubborn"], 0)
