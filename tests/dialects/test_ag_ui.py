"""The real AG-UI client, as the manual sets it up."""

import pytest

from tests.dialects import scripts
from tests.dialects.scripts import held, history, says
from tests.support.model_server import SILENCE
from tests.support.waiting import wait_for


def session_of(agent):
    return agent.messages[-1]["id"][:36]


def test_text_reasoning_and_tools_are_the_same_live_and_after_a_reload(agent, model):
    agent.ask(earlier := model.script(says("A"))).ask(prompt := scripts.with_tool(model))
    assert agent.said == [
        ("user", earlier),
        ("assistant", "A"),
        ("user", prompt),
        ("reasoning", "Hm."),
        ("assistant", "Adding."),
        ("add", {"a": 1, "b": 2}),
        ("ok", "3"),
        ("assistant", "It is 3 好🎉"),
    ]
    assert agent.last["outcome"] == {"type": "success"}
    assert agent.last["usage"] == [{"model": "scripted", "inputTokens": 10, "outputTokens": 14}]
    assert agent.reload().call("connectAgent").settled().messages == agent.messages


def test_connecting_to_a_new_thread_finds_nothing(agent):
    agent.call("connectAgent").settled()
    assert (agent.error, agent.last["type"], agent.messages) == (None, "RUN_FINISHED", [])


@pytest.mark.parametrize("reload", [False, True])
@pytest.mark.parametrize(("approved", "status"), [(True, "ok"), (False, "denied")])
def test_an_approval_is_an_interrupt(agent, model, reload, approved, status):
    agent.ask(scripts.with_refunds(model))
    agent = agent.reload().call("connectAgent").settled() if reload else agent
    calls = [call["id"] for call in agent.messages[1]["toolCalls"]]
    assert [each["toolCallId"] for each in agent.last["outcome"]["interrupts"]] == calls[::2]
    agent.call("decide", approved).settled()
    assert agent.last["outcome"] == {"type": "success"}
    results = {each["toolCallId"]: each["metadata"]["status"] for each in agent.messages[2:-1]}
    assert results == dict(zip(calls, [status, "ok", status], strict=True))
    assert (len(agent.messages), agent.said[-1]) == (6, ("assistant", "Done."))


def cancelling(agent):
    return [
        {"interruptId": each["id"], "status": "cancelled"} for each in agent.last["outcome"]["interrupts"]
    ]


def test_a_cancelled_interrupt_is_a_denial(agent, model):
    agent.ask(scripts.with_refunds(model)).call("runAgent", {"resume": cancelling(agent)}).settled()
    assert [line[0] for line in agent.said].count("denied") == 2


def test_a_new_message_replaces_the_interrupts(agent, model, alice):
    waiting = session_of(agent.ask(scripts.with_refunds(model)))
    agent.send(model.script(says("Fine")), resume=cancelling(agent)).settled()
    assert (agent.said[-1], alice.snapshot(waiting)["phase"]) == (("assistant", "Fine"), "cancelled")


def test_edited_arguments_are_refused_before_anything_runs(agent, model, alice):
    resume = cancelling(agent.ask(scripts.with_refunds(model)))
    resume[1] |= {"status": "resolved", "payload": {"approved": True, "editedArgs": {"order": 9}}}
    assert "`editedArgs`" in agent.call("runAgent", {"resume": resume}).settled().error["error"]
    assert agent.call("decide", True).settled().said.count(("ok", "Refunded 1.")) == 1


def test_an_error_keeps_its_text(agent, model):
    agent.ask(scripts.failing(model))
    assert (agent.last["type"], agent.said[-1]) == ("RUN_ERROR", ("assistant", "Half"))
    assert "The model is busy." in agent.last["message"]


def test_a_cut_off_answer_says_so(agent, model):
    assert agent.ask(scripts.cut_off(model)).last["result"] == {"finishReason": "length"}


@pytest.mark.parametrize("way", ["connect", "same run", "same run without the partial answer", "new run"])
def test_resuming_doubles_nothing(agent, model, way):
    prompt, gate = held(model)
    agent.send(prompt, runId="run").sees("One ").hang_up()
    if way == "connect":
        agent = agent.reload().call("connectAgent")
    else:
        agent.keep(agent.messages if way == "same run" else agent.messages[:1])
        agent.call("runAgent", {"runId": "another" if way == "new run" else "run"})
    agent.sees("One ")
    gate.set()
    assert agent.settled().said == [("user", prompt), ("assistant", "One two")]
    assert len(model.requests[prompt]) == 1


@pytest.mark.parametrize("reload", [False, True])
def test_stop_reaches_the_model(agent, model, reload):
    prompt, _ = held(model)
    agent.send(prompt).sees("One ")
    agent = agent.reload().call("connectAgent").sees("One ") if reload else agent
    assert agent.stop().settled().last["outcome"] == {"type": "cancelled"}
    wait_for(model.requests[prompt][0].hung_up.is_set)
    agent.ask(follow_up := model.script(says("Yes")))
    assert history(model, follow_up) == [prompt, "One ", follow_up]


def test_stop_before_the_run_has_started(agent, model):
    assert agent.send(model.script([SILENCE])).stop().settled().last["outcome"] == {"type": "cancelled"}


def test_edit_and_regenerate_make_branches(agent, model):
    first, second = model.script(says("A")), model.script(says("B1"), says("B2"))
    messages = agent.ask(first).ask(second).messages
    assert agent.keep(messages[:3]).call("runAgent").settled().said[-1] == ("assistant", "B2")
    agent.keep(messages).ask(third := model.script(says("C")))
    assert history(model, third) == [first, "A", second, "B1", third]
    edited = model.script(says("E"))
    agent.keep([{**messages[0], "content": [{"type": "text", "text": edited}]}]).call("runAgent").settled()
    assert history(model, edited) == [edited]


def test_forwarded_props_may_choose_a_model(agent):
    agent.send("fail", forwardedProps={"model": "demo"}).settled()
    assert agent.last["code"] == "demo_failure"


def test_front_end_tools_are_refused(agent):
    error = (
        agent.send("hi", tools=[{"name": "confetti", "description": "", "parameters": {}}]).settled().error
    )
    assert (error["code"], "`tools`" in error["error"]) == ("unsupported", True)
