"""The message box, and the view that follows an answer."""

import threading

from playwright.sync_api import expect

from tests.page.chat import unique, until
from tests.page.texts import LONG_TEXTS
from tests.support.model_server import DONE, SILENCE, STOP


def test_late_scripts_leave_the_focus_where_the_user_is_typing(chat):
    page, held = chat.page, []
    page.route("**/chat/chat.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    (search := page.locator(".ub-search [name=q]")).fill("half a")
    until(chat, lambda: held)
    with page.expect_response("**/chat/list?q=half*"):
        held[0].continue_()
    expect(search).to_be_focused()


def test_enter_sends_unless_shifted_or_confirming_ime_text(chat):
    expect(chat.box).to_be_focused()
    chat.page.keyboard.press("Enter")
    one_line = chat.box.bounding_box()["height"]
    chat.page.keyboard.type("one")
    chat.page.keyboard.press("Shift+Enter")
    chat.page.keyboard.type("two")
    assert chat.box.bounding_box()["height"] > one_line
    for composing in ({"isComposing": True}, {"keyCode": 229}):
        chat.box.dispatch_event("keydown", {"key": "Enter", **composing})
    expect(chat.prompts).to_have_count(0)
    chat.page.keyboard.press("Enter")
    chat.reaches("completed")
    assert chat.prompts.inner_text() == "one\ntwo"
    expect(chat.box).to_have_value("")
    chat.go("/")
    expect(chat.box).to_have_value("")


def test_each_conversation_keeps_a_draft_typed_during_its_answer(chat, model):
    chat.ask(prompt := model.script(["Half", SILENCE]))
    chat.box.fill("for this one")
    chat.page.get_by_role("navigation").get_by_role("link", name="New chat").click()
    expect(chat.box).to_have_value("")
    chat.box.fill("for a new one")
    chat.page.reload()
    expect(chat.box).to_have_value("for a new one")
    chat.rows.get_by_text(prompt).click()
    expect(chat.text).to_have_text("Half")
    expect(chat.box).to_have_value("for this one")
    chat.box.dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    chat.reaches("streaming")
    chat.box.press("Escape")
    chat.reaches("cancelled")
    expect(chat.prompts).to_have_count(1)


def test_a_send_whose_reply_is_lost_keeps_its_text_and_is_not_doubled(chat, model):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    chat.ask("hello")
    chat.reaches("completed")
    chat.page.route("**/sessions", lose_the_reply, times=1)
    chat.box.fill(prompt := unique())
    chat.box.press("Enter")
    expect(chat.trouble).to_contain_text("could not be reached")
    expect(chat.box).to_have_value(prompt)
    chat.page.reload()
    expect(chat.box).to_have_value(prompt)
    chat.reaches("completed")
    chat.box.press("Enter")
    expect(chat.box).to_have_value("")
    expect(chat.prompts).to_have_text(["hello", prompt])
    assert len(model.requests[prompt]) == 1

    chat.ask(prompt)  # meant a second time
    chat.reaches("completed")
    assert len(model.requests[prompt]) == 2


def test_a_refused_message_says_why(chat):
    chat.box.evaluate("(box) => { box.hidden = true; box.value = 'x'.repeat(5e6); box.form.requestSubmit() }")
    expect(chat.trouble).to_have_text("This message is too long to send.", use_inner_text=True)
    assert chat.box.evaluate("(box) => box.value.length") == 5e6


def test_the_view_follows_only_at_the_bottom_and_a_selection_holds(chat, model):
    gates = [threading.Event() for _ in range(2)]
    lines = "".join(f"Paragraph {n}.\n\n" for n in range(60))
    chat.ask(
        model.script([lines + "Growing", gates[0], " on.\n\n" + lines + "More", gates[1], ".", STOP, DONE])
    )
    growing, box = chat.text.get_by_text("Growing"), chat.page.locator(".ub-scroll")
    expect(growing).to_be_in_viewport()
    box.evaluate("(box) => (box.scrollTop = 300)")
    expect(chat.button("Jump to the latest")).to_be_visible()
    growing.evaluate("(last) => getSelection().setBaseAndExtent(last.previousSibling, 0, last.firstChild, 4)")
    selected = chat.page.evaluate("String(getSelection())")
    assert selected.split() == ["Paragraph", "59.", "Grow"]
    gates[0].set()
    expect(chat.text).to_contain_text("More")
    gates[1].set()
    chat.reaches("completed")
    assert box.evaluate("(box) => box.scrollTop") == 300
    assert chat.page.evaluate("String(getSelection())") == selected
    chat.button("Jump to the latest").click()
    expect(chat.text.get_by_text("More.")).to_be_in_viewport()
    expect(chat.button("Jump to the latest")).to_be_hidden()


def test_a_long_open_fence_in_small_deltas_can_be_stopped_and_equals_a_reload(chat, model):
    text = LONG_TEXTS["code"]
    chat.ask(model.script([*(text[at : at + 5] for at in range(0, len(text), 5)), SILENCE]))
    expect(chat.text).to_contain_text("step_1500", timeout=120_000)  # a busy machine draws it slowly
    chat.button("Stop").click()
    chat.reaches("cancelled")
    expect(chat.text.locator(".hljs-keyword").first).to_be_attached()
    live = chat.text.inner_html()
    chat.page.reload()
    until(chat, lambda: chat.text.inner_html() == live)


def test_a_double_click_on_send_does_not_stop_the_answer(chat, model):
    chat.ask("hello")
    chat.reaches("completed")
    gate = threading.Event()
    chat.box.fill(model.script(["Half", gate, " and whole", STOP, DONE]))
    chat.button("Send").dblclick(delay=50)
    expect(chat.text).to_have_text("Half")
    gate.set()
    chat.reaches("completed")


def test_a_send_after_a_limit_uses_the_model_that_is_chosen_by_then(chat):
    limit = {"error": "Too fast.", "code": "too_many_starts"}
    chat.page.route("**/sessions", lambda route: route.fulfill(status=429, json=limit), times=1)
    chat.box.fill("weather")
    chat.button("Send").click()
    expect(chat.trouble).to_be_visible()
    chat.ask("weather", model="demo")
    expect(chat.answer).to_contain_text("get_weather")


def test_typed_text_outlives_a_conversation_deleted_elsewhere(chat, alice):
    session = chat.ask("hello")
    chat.reaches("completed")
    chat.box.fill("not yet sent")
    alice.delete(f"/conversations/{alice.snapshot(session)['conversationId']}")
    expect(chat.answers).to_have_count(0)
    expect(chat.box).to_have_value("not yet sent")
