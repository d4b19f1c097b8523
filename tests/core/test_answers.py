"""The main job, through HTTP, on both databases."""

import threading

import pytest

from tests.support.client import fold, types
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.waiting import wait_for


@pytest.fixture
def alice(alice_on_each_database):
    return alice_on_each_database


def test_the_demo_answers_through_a_tool(alice):
    events = alice.finish(alice.create("上海天气怎么样", model="demo"))
    assert types(events) == ["start", "text_delta", "tool_start", "tool_result", "text_delta", "done"]
    answer = fold(events)
    assert [part["type"] for part in answer["parts"]] == ["text", "tool", "text"]
    assert answer["parts"][1]["output"] == "上海 18°C，多云"
    assert (answer["phase"], answer["finishReason"]) == ("completed", "stop")


def test_the_demo_fails_with_its_text_kept(alice):
    answer = alice.answer(alice.create("please fail", model="demo"))
    assert (answer["phase"], answer["error"]["code"]) == ("failed", "demo_failure")
    assert answer["text"].startswith("Let me work that out.")


@pytest.mark.parametrize(("approved", "status"), [(True, "ok"), (False, "denied")])
def test_an_approval_waits_and_goes_on(alice, approved, status):
    session = alice.create("approve this", model="demo")
    call_id = alice.until(session, "tool_approval")[-1]["toolCallId"]
    assert alice.snapshot(session)["phase"] == "waiting"
    assert alice.decide(session, call_id, approved).status_code == 202
    assert alice.answer(session)["parts"][1]["status"] == status
    assert alice.decide(session, call_id, approved).status_code == 202
    assert alice.decide(session, call_id, not approved).status_code == 409


def test_a_new_message_cancels_a_waiting_session(alice):
    first = alice.create("approve this", model="demo")
    call_id = alice.until(first, "tool_approval")[-1]["toolCallId"]
    second = alice.follow_up(first, "fail", model="demo")
    assert types(alice.finish(first))[-2:] == ["tool_result", "cancelled"]
    assert alice.snapshot(second)["parentId"] == first
    assert alice.decide(first, call_id).json()["code"] == "ended"


@pytest.mark.parametrize("script", [["one", SILENCE], [SILENCE]], ids=["silent", "no headers"])
def test_stop_closes_the_models_socket(alice, model, script):
    prompt = model.script(script)
    session = alice.create(prompt)
    request = wait_for(lambda: model.requests[prompt])[0]
    said = "one" if "one" in script else ""
    wait_for(lambda: alice.snapshot(session)["text"] == said)
    reply = alice.cancel(session)
    assert (reply.status_code, reply.json()) == (202, {"phase": "cancelling"})
    assert request.hung_up.wait(30)
    answer = alice.answer(session)
    assert (answer["phase"], answer["text"]) == ("cancelled", said)
    assert alice.cancel(session).json() == {"phase": "cancelled"}


def test_a_message_right_after_stop_is_accepted_and_sees_the_stopped_text(alice, model):
    first = alice.create(model.script(["half", SILENCE]))
    alice.until(first, "text_delta")
    conversation, prompt = alice.snapshot(first)["conversationId"], model.script(["ok", STOP])
    assert (
        alice.post("/sessions", json={"prompt": "x", "conversationId": conversation}).json()["code"] == "busy"
    )
    alice.cancel(first)
    assert alice.answer(alice.create(prompt, conversationId=conversation))["text"] == "ok"
    assert model.requests[prompt][0].body["messages"][1]["content"] == "half"


def test_a_disconnect_never_cancels_and_a_cursor_resumes(alice, model):
    gate = threading.Event()
    prompt = model.script(["one ", gate, "two", STOP, DONE])
    session = alice.create(prompt)
    before = alice.until(session, "text_delta")
    gate.set()
    wait_for(lambda: alice.snapshot(session)["phase"] == "completed")
    assert fold([*before, *alice.events(session, after=before[-1]["id"])])["text"] == "one two"
    assert len(model.requests[prompt]) == 1


def test_a_long_log_is_read_from_any_cursor(alice, model):
    script = [f"{n} " + "字" * 60_000 for n in range(24)]
    session = alice.create(model.script([*script, STOP]))
    events = alice.finish(session)
    assert fold(events)["text"] == "".join(script)
    assert len(events) > 300
    for cursor in (1, 255, 256, 257, len(events) - 1):
        assert list(alice.events(session, cursor)) == events[cursor:]
