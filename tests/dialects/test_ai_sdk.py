"""The real `useChat` hook, as the manual sets it up."""

import threading

import pytest

from tests.dialects import scripts
from tests.dialects.clients import Page, headers_of
from tests.dialects.scripts import held, history, says
from tests.support.model_server import SILENCE
from tests.support.waiting import wait_for


def test_text_reasoning_and_tools_are_the_same_live_and_after_a_reload(page, model, alice):
    prompt = scripts.with_tool(model)
    assert page.ask(prompt).said == [
        ("user", prompt),
        ("reasoning", "Hm."),
        ("assistant", "Adding."),
        ("tool-add", {"a": 1, "b": 2}, "output-available", "3"),
        ("assistant", "It is 3 好🎉"),
    ]
    answer = page.messages[-1]
    assert [part["type"] for part in answer["parts"]].count("step-start") == 2
    assert answer["metadata"] == {
        "conversationId": alice.snapshot(answer["id"])["conversationId"],
        "phase": "completed",
        "finishReason": "stop",
        "usage": {"inputTokens": 10, "outputTokens": 14},
    }
    reloaded = page.reload().settled()
    assert (reloaded.status, reloaded.said) == ("ready", page.said)
    assert reloaded.messages[-1]["metadata"] == answer["metadata"]


@pytest.mark.parametrize("reload", [False, True])
def test_approval_and_denial_go_on_in_the_same_message(page, model, reload):
    prompt = scripts.with_refunds(model)
    assert (page.ask(prompt).status, page.phase) == ("ready", "waiting")
    page = page.reload().settled() if reload else page
    page.decide(True, False, reason="Too much.")
    assert page.said[1:] == [
        ("assistant", "May I?"),
        ("tool-refund", {"order": 1}, "output-available", "Refunded 1."),
        ("tool-add", {"a": 1, "b": 2}, "output-available", "3"),
        ("tool-refund", {"order": 2}, "output-denied", None),
        ("assistant", "Done."),
    ]
    assert (len(page.messages), page.phase) == (2, "completed")
    assert "Too much." in history(model, prompt)[-1]
    assert page.reload().settled().said == page.said


def test_the_stored_input_runs_whatever_the_client_sends_back(page, model):
    messages = page.ask(scripts.with_refunds(model)).messages
    messages[1]["parts"][2]["input"] = {"order": 999}
    assert page.call("setMessages", messages).settled().decide(True, True).said[2][3] == "Refunded 1."


def test_a_decision_that_is_sent_again_doubles_nothing(page, model):
    gate = threading.Event()
    page.ask(scripts.with_refunds(model, "One ", gate, "two"))
    for part in page.parts[2::2]:
        page.call("addToolApprovalResponse", {"id": part["approval"]["id"], "approved": True})
    before = page.sees("One ").hang_up().said
    gate.set()
    assert page.call("sendMessage").settled().said == [*before[:-1], ("assistant", "One two")]


def test_a_decision_after_a_stop_elsewhere_shows_that_nothing_ran(page, model, alice):
    session = page.ask(scripts.with_refunds(model)).messages[-1]["id"]
    alice.cancel(session)
    assert [line[2] for line in page.decide(True, True).said[2::2]] == ["output-denied"] * 2
    assert page.phase == "cancelled"


def test_an_error_keeps_its_text_and_can_be_retried(page, model):
    prompt = scripts.failing(model)
    for shown in (page.ask(prompt), page.reload().settled()):
        assert (shown.status, shown.phase, shown.said[-1]) == ("error", "failed", ("assistant", "Half"))
        assert "The model is busy." in shown.error
    model.scripts[prompt] = [says("Whole")]
    assert page.call("regenerate").settled().said == [("user", prompt), ("assistant", "Whole")]


def test_a_cut_off_answer_says_so(page, model):
    assert page.ask(scripts.cut_off(model)).messages[-1]["metadata"]["finishReason"] == "length"


def test_a_reload_resumes_the_answer(page, model):
    prompt, gate = held(model)
    reloaded = page.send(prompt).sees("One ").reload()
    reloaded.run("await until(() => it.hook.status === 'streaming')")
    gate.set()
    assert reloaded.settled().said == [("user", prompt), ("assistant", "One two")]
    assert len(model.requests[prompt]) == 1


def test_an_answer_that_ended_while_the_client_was_away_is_made_whole(page, model, alice):
    prompt, gate = held(model)
    page.send(prompt).sees("One ").hang_up()
    gate.set()
    alice.finish(page.messages[-1]["id"])
    assert page.call("resumeStream").settled().said == [("user", prompt), ("assistant", "One two")]


@pytest.mark.parametrize("reload", [False, True])
def test_stop_reaches_the_model_and_is_not_resumed(page, model, reload):
    prompt, _ = held(model)
    page.send(prompt).sees("One ")
    page = page.reload() if reload else page
    page.run("await until(() => it.hook.status === 'streaming')")
    assert (page.stop().settled().status, page.phase) == ("ready", "cancelled")
    assert page.parts[-1] == {"type": "text", "text": "One ", "state": "done"}
    wait_for(model.requests[prompt][0].hung_up.is_set)
    page = page.reload().settled()
    page.ask(follow_up := model.script(says("Yes")))
    assert history(model, follow_up) == [prompt, "One ", follow_up]


def test_stop_before_the_request_has_returned(page, model):
    page.settled().run(
        "it.resumed = it.hook.sendMessage({ text }); await null; await it.hook.stop()",
        text=model.script([SILENCE]),
    )
    assert page.settled().phase == "cancelled"


def test_stop_while_waiting_for_an_approval(page, model):
    page.ask(scripts.with_refunds(model)).stop().settled()
    assert (page.phase, page.said[2][2], len(page.said)) == ("cancelled", "output-denied", 5)


def test_edit_and_regenerate_make_branches(page, model, alice):
    first, second = model.script(says("A")), model.script(says("B1"), says("B2"))
    page.ask(first).ask(second).call("regenerate").settled()
    page.ask(third := model.script(says("C")))
    assert history(model, third) == [first, "A", second, "B2", third]

    edited = model.script(says("E"))
    page.send(edited, messageId=page.messages[2]["id"]).settled()
    assert history(model, edited) == [first, "A", edited]
    assert page.reload().settled().said == page.said
    page.send(root := model.script(says("R")), messageId=page.messages[0]["id"]).settled()
    assert history(model, root) == [root]

    conversation = alice.get(f"/conversations/{page.messages[-1]['metadata']['conversationId']}").json()
    ids = [None, *(session["id"] for session in conversation["sessions"])]
    assert [ids.index(session["parentId"]) for session in conversation["sessions"]] == [0, 1, 1, 3, 1, 0]


def test_retrying_after_a_lost_connection_joins_the_running_answer(page, model):
    prompt, gate = held(model)
    page.send(prompt).sees("One ").hang_up().call("regenerate")
    page.run("await until(() => it.hook.status === 'streaming')")
    gate.set()
    assert page.settled().said == [("user", prompt), ("assistant", "One two")]
    assert len(model.requests[prompt]) == 1


def test_a_second_message_during_an_answer_is_refused_and_left_out_of_the_history(page, model, alice):
    prompt, gate = held(model)
    session = page.send(prompt).sees("One ").hang_up().messages[-1]["id"]
    assert page.ask("too soon").error == "This conversation is still answering. Wait for it, or stop it."
    gate.set()
    alice.finish(session)
    page.ask(follow_up := model.script(says("Yes")))
    assert history(model, follow_up) == [prompt, "One two", follow_up]


def test_a_conversation_from_elsewhere_opens_by_its_id(node, server, model, alice):
    begun = alice.answer(alice.create(first := model.script(says("A"))))
    page = Page(node, server, begun["conversationId"])
    assert page.settled().said == [("user", first), ("assistant", "A")]
    page.ask(second := model.script(says("B")))
    assert history(model, second) == [first, "A", second]


def test_the_default_transport_alone_sends_and_resumes(node, server, model, alice):
    prompt, gate = held(model)
    node.run(
        """const open = () => new Chat({ id: text, transport: new DefaultChatTransport({ api, headers }) });
        const first = open();
        first.sendMessage({ text });
        await until(() => first.status === "streaming");
        await first.stop();
        kept.bare = open();
        kept.resuming = kept.bare.resumeStream();
        await until(() => kept.bare.status === "streaming")""",
        api=f"{server.url}/ai-sdk/chat",
        headers=headers_of("alice"),
        text=prompt,
    )
    gate.set()
    assert node.run("await kept.resuming; return kept.bare.lastMessage.parts.at(-1).text") == "One two"
    assert alice.get(f"/ai-sdk/chat/{prompt}/stream").status_code == 204


def test_the_body_may_choose_a_model_and_nothing_else(page):
    page.call("sendMessage", {"text": "hi"}, {"body": {"temperature": 0}}).settled()
    assert page.error.startswith("This server does not support the field `temperature`")
    page.call("sendMessage", {"text": "fail"}, {"body": {"model": "demo", "tools": {}}}).settled()
    assert page.error == "The demo model failed on purpose."
