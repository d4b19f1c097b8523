"""An action goes to what the page showed, outlives a reload, and says so if it fails."""

import threading

import pytest
from playwright.sync_api import expect

from tests.page import history
from tests.page.chat import conversation_url, unique, until
from tests.support.callers import new_user
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, call

SESSIONS = "**/sessions"


def fail_once(chat, pattern):
    chat.page.route(pattern, lambda route: route.abort(), times=1)


def test_a_double_click_approves_one_call_and_a_denial_has_its_reason(chat, model):
    calls = [call("refund", {"order_id": n}, f"call_{n}", n) for n in range(2)]
    prompt = model.script([*calls, CALLS, DONE], ["After.", STOP, DONE])
    chat.ask(prompt)
    expect(chat.button("Approve")).to_have_count(2)
    statuses, mouse = chat.page.locator(".ub-tool-status:visible"), chat.page.mouse
    fail_once(chat, "**/approvals/*")
    chat.button("Approve").first.click()
    expect(chat.trouble).to_contain_text("could not be reached")
    chat.button("Approve").first.click()
    expect(statuses).to_have_text(["Done", "Needs approval"])
    chat.button("Approve").hover()  # wherever the page may have put the second button
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    chat.page.get_by_role("textbox", name="Reason").fill("Not this one")
    chat.page.reload()
    expect(chat.page.get_by_role("textbox", name="Reason")).to_have_value("Not this one")
    chat.button("Deny").click()
    chat.reaches("completed")
    expect(statuses).to_have_text(["Done", "Denied"])
    expect(chat.page.locator(".ub-decided-by")).to_have_text(["Approved by alice", "Denied by alice"])
    assert "Not this one" in model.requests[prompt][1].body["messages"][-1]["content"]


def test_a_send_after_a_failure_goes_to_the_model_and_branch_that_are_shown(chat, model, alice):
    first = chat.ask("hello")
    chat.reaches("completed")
    chat.button("Regenerate").click()
    expect(chat.page.locator(".ub-switcher")).to_have_text("2/2")
    chat.reaches("completed")
    for change in (chat.button("Previous version").click, lambda: chat.model.select_option("demo")):
        fail_once(chat, SESSIONS)
        chat.send(prompt := unique())
        expect(chat.trouble).to_be_visible()
        change()
        expect(chat.page.locator(".ub-switcher").first).to_have_text("1/2")
        sent = alice.answer(chat.ask(prompt))
        assert (sent["parentId"], sent["model"]) == (first, chat.model.input_value())
        chat.reaches("completed")
        first = sent["id"]


def test_a_stop_that_has_not_arrived_says_so_and_outlives_a_reload(open_chat, proxy, model, alice):
    chat = open_chat(at=proxy)
    session = chat.ask(model.script(["Half", SILENCE]))
    proxy.loses = b"DELETE "  # not `page.route`, which lets a keepalive request go once its page has gone
    chat.button("Stop").click()
    expect(chat.trouble).to_contain_text("could not be reached")
    expect(chat.trouble).to_contain_text("will be stopped")
    chat.go("/healthz")
    assert alice.snapshot(session)["phase"] == "streaming"
    proxy.mend()
    chat.go("/")
    assert alice.answer(session)["phase"] == "cancelled"


@pytest.mark.parametrize("stopped", [False, True])
def test_a_send_whose_reply_is_slow_outlives_a_reload_with_its_stop(chat, model, stopped):
    held = chat.hold(SESSIONS)
    chat.send(prompt := model.script(["Half", SILENCE]))
    until(chat, lambda: held)[0].fetch()
    until(chat, lambda: model.requests[prompt])
    if stopped:
        chat.button("Stop").click()
    chat.page.reload()
    expect(chat.prompts).to_have_text([prompt])
    chat.reaches("cancelled" if stopped else "streaming")
    expect(chat.box).to_have_value("")
    assert len(model.requests[prompt]) == 1


@pytest.mark.parametrize(("first_arrives", "left"), [(True, "BBB\nCCC"), (False, "AAA\nBBB\nCCC")])
def test_messages_that_fail_come_back_once_and_in_order(chat, first_arrives, left):
    held = chat.hold(SESSIONS)
    chat.send("AAA")
    chat.button("Stop").click()
    chat.send("BBB")
    chat.box.fill("CCC")
    first = until(chat, lambda: held)[0]
    fail_once(chat, SESSIONS)
    first.fulfill(response=first.fetch()) if first_arrives else first.abort()
    for _ in ("failed", "reloaded"):
        expect(chat.box).to_have_value(left)
        chat.page.reload()


def test_a_delete_touches_only_its_conversation_and_an_edit_outlives_a_reload(open_chat, server):
    client = server.client(name := new_user(server.site))
    sessions = [client.create(title) for title in ("Zed", "Why", "Ex")]
    chat = open_chat(user=name)
    chat.box.fill("for a new one")
    chat.rows.get_by_text("Why").click()
    chat.button("Edit").click()
    chat.page.get_by_label("Edit the message").fill("Why not")

    held = chat.hold("**/conversations/*")
    chat.choose("Ex", "Delete")
    chat.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    chat.page.keyboard.press("Escape")
    chat.choose("Why", "Delete")
    until(chat, lambda: held)[0].continue_()
    expect(chat.page.locator(".ub-row")).to_have_count(2)
    expect(chat.page.get_by_role("dialog")).to_contain_text("Why")
    chat.page.reload()
    expect(chat.page.get_by_label("Edit the message")).to_have_value("Why not")

    chat.rows.get_by_text("Zed").click()
    chat.box.fill("for Zed")
    client.delete(f"/conversations/{client.snapshot(sessions[0])['conversationId']}")
    expect(chat.trouble).to_contain_text("deleted")
    expect(chat.box).to_have_value("for a new one\nfor Zed")


def test_every_failed_action_says_so_and_can_be_tried_again(chat, alice):
    alice.finish(first := alice.create(title := unique()))
    alice.finish(alice.follow_up(first, "second", parentId=None))
    chat.go(conversation_url(alice, first))
    search = chat.page.get_by_label("Search chats")

    def fails(action, then):
        chat.page.context.set_offline(True)
        action()
        expect(chat.trouble).to_contain_text("could not be reached")
        then()
        chat.page.context.set_offline(False)

    def try_again():
        chat.button("Try again").click()
        expect(chat.trouble).to_have_count(0)

    fails(lambda: chat.choose(title, "Export as JSON"), lambda: None)
    with chat.page.expect_download():
        try_again()
    fails(chat.button("Tokens and time").click, lambda: None)
    try_again()
    expect(chat.page.locator(".ub-details")).to_contain_text("tokens in")
    fails(chat.button("Previous version").click, lambda: expect(chat.prompts).to_have_text(["second"]))
    try_again()
    expect(chat.prompts).to_have_text([title])
    fails(lambda: search.fill(title), lambda: expect(chat.page.locator(".ub-row:visible")).to_have_count(0))
    search.press("Enter")
    expect(chat.rows).to_have_text([title])

    to_sign_in = {"status": 302, "headers": {"Location": "/accounts/login/"}}
    chat.page.route("**/export.*", lambda route: route.fulfill(**to_sign_in))
    chat.choose(title, "Export as Markdown")
    expect(chat.trouble.get_by_role("link", name="Sign in")).to_be_visible()


def test_the_readers_place_is_kept(open_chat, server):
    name = new_user(server.site)
    *_, long = history.add_to(server.site, name, *[1] * 340, 50)
    client = server.client(name)
    second = client.get(f"/conversations/{long}").json()["sessions"][1]["id"]
    client.finish(client.follow_up(second, "Another third", parentId=second))
    chat = open_chat(f"/c/{long}", user=name)
    chat.button("Previous version").click()
    expect(chat.prompts).to_have_count(50)
    expect(chat.button("Next version")).to_be_in_viewport()

    rows = chat.page.locator(".ub-list")
    until(chat, lambda: rows.evaluate("(list) => void (list.scrollTop = 1e6)") or chat.rows.count() == 341)
    place = chat.rows.get_by_text("History 9", exact=True)
    place.scroll_into_view_if_needed()
    chat.set_hidden(True)
    client.patch(f"/conversations/{long}", json={"title": "Renamed"})
    chat.set_hidden(False)
    expect(chat.rows.first).to_have_text("Renamed")
    expect(place).to_be_in_viewport()
    chat.page.get_by_label("Search chats").fill("History")
    expect(chat.rows).to_have_count(30)
    expect(chat.rows.first).to_be_in_viewport()
    chat.page.get_by_label("Search chats").fill("")
    expect(chat.rows).to_have_count(341)
    expect(place).to_be_in_viewport()


def test_no_row_moves_under_the_pointer(open_chat, server):
    client = server.client(name := new_user(server.site))
    made = [client.answer(client.create(title))["conversationId"] for title in ("A", "B", "C")]
    chat = open_chat(user=name)
    aimed = chat.rows.get_by_text("B")
    aimed.hover()
    place = aimed.bounding_box()
    client.create("D")
    client.delete(f"/conversations/{made[2]}")
    client.patch(f"/conversations/{made[0]}", json={"title": "A again"})
    expect(chat.rows).to_have_text(["B", "A again"])
    assert aimed.bounding_box() == place
    chat.box.hover()
    expect(chat.rows).to_have_count(3)
    expect(chat.rows.last).to_have_text("B")


def test_a_rows_button_keeps_the_focus_when_its_answer_ends(chat, model, alice):
    gate = threading.Event()
    alice.create(title := model.script([gate, "Done.", STOP]))
    row = chat.page.locator(".ub-row", has_text=title)
    expect(row.locator(".ub-dot")).to_be_visible()
    row.get_by_role("link").press("Tab")
    gate.set()
    expect(row.locator(".ub-dot")).to_have_count(0)
    expect(row.get_by_role("button")).to_be_focused()


def test_menus_take_arrow_keys_and_a_delete_leaves_the_focus_in_the_list(chat, alice):
    for title in (kept := unique(), gone := unique()):
        alice.finish(alice.create(title))
    expect(chat.rows.first).to_have_text(gone)
    chat.rows.first.focus()
    for key in ("Tab", "Enter", "ArrowDown"):
        chat.page.keyboard.press(key)
    expect(chat.button("Rename")).to_be_focused()
    for key in ("ArrowUp", "Enter", "Tab", "Enter"):
        chat.page.keyboard.press(key)
    expect(chat.rows.get_by_text(gone)).to_have_count(0)
    expect(chat.rows.get_by_text(kept)).to_be_focused()


def test_enter_queues_a_message_that_can_be_taken_back_or_sent_now(chat, model):
    gate = threading.Event()
    chat.ask(model.script(["One", gate, STOP, DONE]))
    second, third, fourth = (model.script([text, SILENCE]) for text in ("Two", "Three", "Four"))
    for prompt in (second, third, fourth):
        chat.send(prompt)
    expect(chat.page.locator("unbroken-answer[data-session]")).to_have_count(4)
    chat.page.reload()
    queued = chat.page.locator(".ub-turn[data-queued]:visible")
    expect(queued.locator(".ub-bubble")).to_have_text([second, third, fourth])
    expect(chat.button("Send now")).to_have_count(1)

    chat.button("Take back").nth(1).click()
    expect(chat.box).to_have_value(third)
    expect(chat.page.locator("[data-taken-back]")).to_have_count(1)
    gate.set()
    texts = chat.page.locator(".ub-text")
    expect(texts).to_have_text(["One", "Two"])
    chat.button("Send now").click()
    expect(texts).to_have_text(["One", "Two", "Four"])
    chat.page.reload()
    expect(chat.page.locator(".ub-bubble:visible")).to_have_count(3)
    assert not model.requests[third] and third not in str(model.requests[fourth][0].body)
    chat.button("Stop").click()
    chat.reaches("cancelled")
