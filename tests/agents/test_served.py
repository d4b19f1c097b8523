"""Agents and the manual's recipes on a real server, which is killed or handed over in their middle."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.models.support import FINE, Mark, calling, results, usage
from tests.support.client import types
from tests.support.manual import files
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, Status, call
from tests.support.site import NO_LIMITS, ROOT
from tests.support.waiting import wait_for

ASSISTANTS = {
    "shop": "shop.agents.Shop",
    "graph": "shop.graphs.Graph",
    "own": "tests.agents.hosted.OwnModel",
    "entry": "tests.agents.hosted.EntryModel",
}


@pytest.fixture(scope="module")
def server(build_site, model):
    site = build_site(**model.settings, **NO_LIMITS, ASSISTANTS=ASSISTANTS, DRAIN_SECONDS=0)
    (site.folder / "shop").mkdir()
    for name, text in files("how-to/bring-your-agent.md").items():
        (site.folder / name).write_text(text)
    shutil.copy(Path(__file__).with_name("graph.py"), site.folder / "shop")
    site.env |= {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(site.folder)]),
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "sk-of-the-agent",
        "LANGSMITH_TRACING": "false",
    }
    yield site.serve()
    site.close()
    print(site.servers[0].output)


def waiting(client, session):
    """The part that the session has come to wait on."""
    snapshot = wait_for(lambda: (now := client.snapshot(session))["phase"] == "waiting" and now, 60)
    return next(part for part in snapshot["parts"] if "awaiting" in part.get("status", ""))


def wait_for_text(client, session, ending):
    wait_for(lambda: client.snapshot(session)["text"].endswith(ending), 60)


def test_the_manuals_agent(server, alice, model):
    used = usage(7, 2, total_tokens=9)
    prompt = model.script(
        ["Check", "ing. ", call("stock", {"wrong": 1}), CALLS, used, DONE],
        [*calling(("stock", {"item": "tea"}), ("change_name", {"name": "Al"}))[:-1], used, DONE],
        ["Three", " left.", STOP, used, DONE],
    )
    session = alice.create(prompt)
    alice.decide(session, waiting(alice, session)["toolCallId"])
    answer = alice.answer(session)
    assert (answer["error"], answer["text"]) == (None, "Checking. Three left.")
    assert results(answer)[0][0] == "error"
    assert sorted(results(answer)[1:]) == [("ok", "3"), ("ok", "The name is now Al.")]
    assert (answer["usage"], len(model.requests[prompt])) == ({"inputTokens": 21, "outputTokens": 6}, 3)
    assert server.site.sql("SELECT username FROM auth_user WHERE first_name = 'Al'") == [("alice",)]

    silent = model.script(["Well", SILENCE])
    wait_for_text(alice, second := alice.follow_up(session, silent), "Well")
    alice.cancel(second)
    assert types(alice.finish(second)) == ["start", "text_delta", "cancelled"]
    [request] = model.requests[silent]
    assert request.hung_up.wait(30)
    roles = [message["role"] for message in request.body["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "tool", "tool", "assistant", "user"]


def test_a_models_refusal_is_explained_and_harms_no_later_message(alice, model):
    refused = model.script([Status(400, {"error": {"message": "Flagged by the content filter."}})])
    session = alice.create(refused, assistant="own")
    assert alice.answer(session)["error"]["code"] == "content_filter"
    assert alice.answer(alice.follow_up(session, fine := model.script(FINE)))["text"] == "Fine."
    assert len(model.requests[fine][0].body["messages"]) == 1


def test_a_key_that_the_server_quotes_is_not_shown(alice, model):
    quoting = model.script([Status(403, {"error": {"message": "sk-of-the-agent may not."}})])
    assert "sk-of" not in alice.answer(alice.create(quoting, assistant="own"))["error"]["message"]


def test_a_stream_that_merely_ends_is_not_called_complete(alice, model):
    answer = alice.answer(alice.create(model.script(["Half of"], ["Other"]), assistant="own"))
    assert (answer["phase"], answer["text"]) == ("failed", "Half of")


def test_a_broken_stream_goes_on_and_the_agent_gets_the_whole_text(alice, model, server):
    opening = "Let me look that up for you in our shop's "
    asking = calling(("mark", {"mark": Mark(server).name}))
    prompt = model.script([opening], [opening, "lists. ", *asking], FINE)
    answer = alice.answer(alice.create(prompt, assistant="own"))
    assert (answer["text"], answer["resumptions"]) == (f"{opening}lists. Fine.", 1)
    assert [each["content"] for each in model.requests[prompt][-1].body["messages"]] == [
        prompt,
        f"{opening}lists. ",
        "refunded",
    ]


def kill(server):
    server.restart()


def hand_over(server):
    server.signal(signal.SIGTERM)
    server.process.wait(30)
    server.start()


@pytest.mark.slow
@pytest.mark.parametrize("lose_worker", [kill, hand_over])
def test_nothing_that_finished_is_repeated(server, alice, model, lose_worker):
    """Each agent loses its worker in a call, in the wait for an approval, and in its text."""
    opening = "The refund is made, and the rest of this sentence "
    cases = []
    for assistant in ("own", "entry"):
        done, stuck, again, refund, gate = (Mark(server) for _ in range(5))
        in_calls = model.script(
            ["First. ", *calling(("mark", {"mark": done.name}))],
            [
                call("block", {"mark": stuck.name}, "a", 0),
                call("wait_again", {"mark": again.name, "until": gate.name}, "b", 1),
                *(CALLS, DONE),
            ],
            FINE,
        )
        in_wait = model.script(calling(("refund", {"mark": refund.name})), FINE)
        in_text = model.script([opening, SILENCE], [opening, "follows.", STOP, DONE])
        prompts = (in_calls, in_wait, in_text)
        sessions = [alice.create(prompt, assistant=assistant) for prompt in prompts]
        wait_for(stuck.runs)
        wait_for(again.runs)
        waiting(alice, sessions[1])
        wait_for_text(alice, sessions[2], opening)
        cases.append((prompts, sessions, (done, stuck, again, refund), gate))

    lose_worker(server)

    for prompts, (in_calls, in_wait, in_text), marks, gate in cases:
        gate.path.touch()
        alice.decide(in_wait, waiting(alice, in_wait)["toolCallId"])
        answer = alice.answer(in_calls)
        assert (answer["error"], answer["text"]) == (None, "First. Fine.")
        assert sorted(status for status, _ in results(answer)) == ["interrupted", "ok", "ok"]
        assert results(alice.answer(in_wait)) == [("ok", "refunded")]
        assert alice.answer(in_text)["text"] == f"{opening}follows."
        assert types(alice.finish(in_text)) == ["start", "text_delta", "resumed", "text_delta", "done"]
        assert [mark.runs() for mark in marks] == [1, 1, 2, 1]
        assert [len(model.requests[prompt]) for prompt in prompts[:2]] == [3, 2]


def reply(client, session, question, value):
    wait_for(lambda: waiting(client, session)["question"] == question)
    request_id = waiting(client, session)["requestId"]
    assert client.post(f"/sessions/{session}/inputs/{request_id}", json={"value": value}).status_code == 202


def checkpointed(server, query):
    with closing(sqlite3.connect(server.site.folder / "checkpoints.sqlite3", timeout=30)) as connection:
        return connection.execute(query).fetchone()[0]


def test_the_manuals_graph_asks_and_has_the_history(server, alice):
    session = alice.create("tea", assistant="graph")
    reply(alice, session, "Which tea?", "sencha")
    reply(alice, session, "How many?", 2)
    assert alice.answer(session)["text"] == "That makes 1. Packed 3 of sencha."
    waiting(alice, second := alice.follow_up(session))
    alice.cancel(second)
    assert alice.answer(second)["text"] == "That makes 4. "  # two prompts, and the text around the questions
    wait_for(lambda: checkpointed(server, "SELECT count(*) FROM checkpoints") == 0)


@pytest.mark.slow
def test_a_crash_repeats_no_finished_node(server, alice):
    holds = [server.site.folder / f"crash.{name}" for name in ("slow", "pack")]
    for hold in holds:
        hold.touch()
    session = alice.create("crash", assistant="graph")
    runs = server.site.folder / session
    wait_for(lambda: runs.exists() and "slow" in runs.read_text())
    quick_has_finished = (
        f"SELECT count(*) FROM writes WHERE thread_id = '{session}' AND channel LIKE 'join:%'"
    )
    wait_for(lambda: checkpointed(server, quick_has_finished))
    server.restart()
    wait_for(lambda: runs.read_text().count("slow") == 2)
    holds[0].unlink()
    reply(alice, session, "Which tea?", "sencha")
    reply(alice, session, "How many?", 2)
    wait_for_text(alice, session, "sencha.")
    server.kill()
    holds[1].unlink()
    server.start()
    assert alice.answer(session)["text"] == "That makes 1. Packed 3 of sencha."
    assert sorted(runs.read_text().split()) == ["greet", "pack", "pack", "quick", "slow", "slow"]
