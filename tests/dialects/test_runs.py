"""Questions, approvers, data and output, from a real run to each real client."""

import json
import uuid

import openai
import pytest

from tests.dialects.clients import responses_of
from tests.dialects.scripts import calls, says
from tests.support.model_server import call
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

WHY = {"question": "Why?", "schema": {"type": "string"}}
DESK = {"assistant": "desk"}


@pytest.fixture(scope="module")
def server(build_site, model):
    assistants = {name.lower(): f"tests.dialects.assistants.{name}" for name in ("Returns", "Desk")}
    site = build_site(**model.settings, **NO_LIMITS, ASSISTANTS=assistants, PING_SECONDS=0.5)
    yield site.serve()
    site.close()


@pytest.fixture
def two_approvals(model):
    """The user may decide the second, and only a manager the first."""
    step = [call("credit", {"amount": 500}, "a", 0), call("refund", {"order": 1}, "b", 1)]
    return model.script(calls(*step), says("Done."))


def manager_approves(server, session_id):
    session = str(uuid.UUID(session_id))
    waiting = (part for part in server.client().snapshot(session)["parts"] if part.get("approver"))
    assert server.client("admin").decide(session, next(waiting)["toolCallId"]).status_code == 202


def give(page, **output):
    question = [part for part in page.parts if part["type"] == "tool-ask_user"][-1]
    page.run(
        """const before = it.finished; await it.hook.addToolOutput(given);
        await until(() => it.finished > before)""",
        given={"tool": "ask_user", "toolCallId": question["toolCallId"], **output},
    )
    return page.settled()


def test_use_chat_answers_questions(page):
    page.ask("A return")
    assert page.said[1:] == [("assistant", "Sorry. "), ("tool-ask_user", WHY, "input-available", None)]
    page = give(page, output="Too small").reload().settled()
    assert "does not fit" in give(page, output={"kilos": "heavy"}).error
    give(page, output={"kilos": 2})
    assert (page.error, page.said[-1]) == (None, ("assistant", "Too small, 2 kg."))
    assert {"type": "data-label", "id": "label", "data": {"kilos": 2}} in page.parts
    assert page.messages[-1]["metadata"]["output"] == {"reason": "Too small"}
    assert page.said == page.reload().settled().said


def test_use_chat_declines_a_question(page):
    give(page.ask("A return"), state="output-error", errorText="No.")
    assert (page.phase, page.said[-1][2:]) == ("cancelled", ("output-error", "Nobody answered."))


def test_use_chat_goes_on_once_the_approver_has_decided(page, server, two_approvals):
    page.call("sendMessage", {"text": two_approvals}, {"body": DESK}).settled()
    credit, refund = page.parts[-2:]
    assert (credit["state"], credit["toolMetadata"]) == ("input-available", {"approver": "auth.change_user"})
    page.call("addToolApprovalResponse", {"id": refund["approval"]["id"], "approved": True}).sees(
        "Refunded 1."
    )
    assert page.run("return it.chat.status") == "streaming"
    wait_for(lambda: page.phase == "waiting")
    manager_approves(server, page.messages[-1]["id"])
    assert (page.settled().error, page.said[1][3], page.said[-1]) == (
        None,
        "Credited 500.",
        ("assistant", "Done."),
    )


def test_use_chat_is_told_that_nobody_decided(page, two_approvals):
    page.call("sendMessage", {"text": two_approvals}, {"body": DESK}).settled().stop().settled()
    for shown in (page, page.reload().settled()):
        assert [part["approval"]["reason"] for part in shown.parts[-2:]] == ["Nobody decided."] * 2
        assert shown.messages[-1]["metadata"]["stoppedBy"] == "alice"


def resume(agent, **entry):
    (interrupt,) = agent.run("return it.pendingInterrupts")
    return agent.call("runAgent", {"resume": [{"interruptId": interrupt["id"], **entry}]}).settled()


def test_ag_ui_answers_questions(agent):
    (interrupt,) = agent.ask("A return").last["outcome"]["interrupts"]
    assert [interrupt[name] for name in ("reason", "message", "responseSchema")] == [
        "input_required",
        *WHY.values(),
    ]
    agent.run("it.ended = it.reply(() => 'Too small').then(() => null)")
    agent = agent.settled().reload().call("connectAgent").settled()
    assert resume(agent, status="resolved", payload={}).error["code"] == "bad_value"
    resume(agent, status="resolved", payload={"kilos": 2})
    assert agent.last["result"]["output"] == {"reason": "Too small"}
    assert agent.said[2:4] == [("ask_user", WHY), ("answered", "Too small")]
    assert agent.said[-1] == ("assistant", "Too small, 2 kg.")


def test_ag_ui_declines_a_question(agent):
    resume(agent.ask("A return"), status="cancelled")
    assert (agent.last["outcome"], agent.said[-1]) == (
        {"type": "cancelled"},
        ("unanswered", "Nobody answered."),
    )


def test_ag_ui_goes_on_once_the_approver_has_decided(agent, server, two_approvals):
    agent.send(two_approvals, forwardedProps=DESK).settled()
    assert len(agent.last["outcome"]["interrupts"]) == 1
    agent.call("decide", True).sees("Refunded 1.")
    manager_approves(server, agent.messages[-1]["id"][:36])
    assert (agent.settled().error, agent.said[-1]) == (None, ("assistant", "Done."))


def test_responses_answer_questions(server):
    responses = responses_of(server)

    def answer(asking, output):
        item = {"type": "function_call_output", "call_id": asking.output[-1].call_id, "output": output}
        return responses.create(previous_response_id=asking.id, input=[item])

    first = responses.create(input="A return")
    assert (first.output_text, json.loads(first.output[-1].arguments)) == ("Sorry. ", WHY)
    second = answer(first, "42")
    with pytest.raises(openai.BadRequestError, match="does not fit"):
        answer(second, "heavy")
    last = answer(second, '{"kilos": 2}')
    assert (last.output_text, last.unbroken["output"]) == ("42, 2 kg.", {"reason": "42"})
    assert last.unbroken["data"] == [{"name": "label", "dataId": "label", "value": {"kilos": 2}}]
    assert [responses.retrieve(each.id) for each in (first, second, last)] == [first, second, last]


def test_responses_go_on_once_the_approver_has_decided(server, two_approvals):
    responses = responses_of(server)
    first = responses.create(input=two_approvals, extra_body=DESK)
    assert [item.type for item in first.output] == ["mcp_call", "mcp_approval_request"]
    decision = {"type": "mcp_approval_response", "approval_request_id": first.output[1].id, "approve": True}
    second = responses.create(previous_response_id=first.id, input=[decision], background=True)
    assert (second.status, second.unbroken) == ("in_progress", {"approvers": ["auth.change_user"]})
    manager_approves(server, first.id.split("_")[1])
    *_, ending = responses.retrieve(second.id, stream=True)
    assert ending.response.output_text == "Done."
