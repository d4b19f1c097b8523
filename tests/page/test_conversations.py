"""The sidebar, branches, long histories, and staying current on every device."""

import json
import re

from playwright.sync_api import expect

from tests.page import history
from tests.page.chat import conversation_url, unique, until
from tests.support.model_server import DONE, SILENCE, STOP


def test_each_conversation_has_a_url_and_back_returns_to_it(chat):
    first, second = unique(), unique()
    chat.ask(first)
    first_url = chat.page.url
    expect(chat.page).to_have_title(first)
    chat.page.get_by_role("navigation").get_by_role("link", name="New chat").click()
    expect(chat.page.get_by_text("What can I help with?")).to_be_visible()
    chat.ask(second)
    chat.rows.get_by_text(first).click()
    expect(chat.prompts).to_have_text([first])
    expect(chat.page.locator("[aria-current=page]")).to_have_text(first)
    assert chat.page.url == first_url
    chat.page.go_back()
    expect(chat.prompts).to_have_text([second])


def test_rename_export_and_delete_reach_another_device(chat, open_chat, alice):
    title, renamed = unique(), unique('<b>"新"')
    url = conversation_url(alice, chat.ask(title))
    chat.reaches("completed")
    other = open_chat(url)

    chat.choose(title, "Rename")
    chat.page.get_by_label("Title").fill(renamed)
    chat.page.route("**/conversations/*", lambda route: route.abort(), times=1)
    chat.page.keyboard.press("Enter")
    expect(chat.page.get_by_role("dialog")).to_contain_text("could not be reached")
    chat.page.keyboard.press("Enter")
    for each in (chat, other):
        expect(each.rows.first).to_have_text(renamed)
        expect(each.page).to_have_title(renamed)

    files = []
    for option in ("Export as Markdown", "Export as JSON"):
        with chat.page.expect_download() as download:
            chat.choose(renamed, option)
        files.append(download.value.path().read_text("utf-8"))
    assert title in files[0] and "Hello." in files[0]
    assert json.loads(files[1])["title"] == renamed

    chat.choose(renamed, "Delete")
    chat.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    for each in (chat, other):
        expect(each.rows.get_by_text(renamed)).to_have_count(0)
        expect(each.prompts).to_have_count(0)
    expect(other.trouble).to_contain_text("deleted")
    expect(chat.trouble).to_be_hidden()
    assert other.page.goto(url).status == 404


def test_ask_on_one_device_and_watch_and_stop_on_another(chat, open_chat, model):
    other, title = open_chat(), unique()
    chat.ask(title)
    other.rows.get_by_text(title).click()
    chat.reaches("completed")
    other.reaches("completed")
    chat.ask(model.script(["Half", SILENCE]))
    expect(other.text).to_have_text("Half")
    expect(other.page.locator(".ub-row", has_text=title).get_by_role("img")).to_be_visible()
    other.button("Stop").click()
    chat.reaches("cancelled")
    expect(chat.page.locator(".ub-row", has_text=title).get_by_role("img")).to_have_count(0)


def test_regenerate_and_edit_make_branches(chat, open_chat, model):
    prompt = model.script(["First.", STOP, DONE], ["Second.", STOP, DONE])
    chat.ask(prompt)
    chat.reaches("completed")
    chat.ask("follow up")
    chat.reaches("completed")
    texts, switcher = chat.page.locator(".ub-text"), chat.page.locator(".ub-switcher").first
    other = open_chat(chat.page.url)

    chat.button("Regenerate").first.click()
    expect(texts).to_have_text(["Second."])
    expect(other.page.locator(".ub-text")).to_have_text(["Second."])
    expect(switcher).to_have_text("2/2")
    chat.button("Previous version").click()
    expect(chat.button("Next version")).to_be_focused()
    for _ in ("switched", "reloaded"):
        expect(texts).to_have_text(["First.", "Hello."])
        expect(switcher).to_have_text("1/2")
        chat.page.reload()

    chat.button("Edit").last.click()
    chat.page.get_by_label("Edit the message").fill(edited := unique())
    chat.page.route("**/sessions", lambda route: route.abort(), times=1)
    chat.page.keyboard.press("Enter")
    expect(chat.trouble).to_be_visible()
    expect(chat.page.get_by_label("Edit the message")).to_have_value(edited)
    chat.button("Ask again").click()
    expect(chat.prompts).to_have_text([prompt, edited])
    chat.reaches("completed")
    assert [each["content"] for each in model.requests[edited][0].body["messages"]] == [
        prompt,
        "First.",
        edited,
    ]


def test_search_paging_and_earlier_turns(open_chat, server, alice):
    *_, long = history.add_to(server.site, "alice", *[1] * 40, 45)
    chat = open_chat(f"/c/{long}")
    expect(chat.prompts).to_have_text([f"Question {n}" for n in range(26, 46)])
    expect(chat.answer).to_be_in_viewport()
    for oldest_shown, count in [(26, 40), (6, 45)]:
        chat.page.locator(".ub-scroll").evaluate("(box) => (box.scrollTop = 0)")
        expect(chat.prompts).to_have_count(count)
        expect(chat.prompts.get_by_text(f"Question {oldest_shown}", exact=True)).to_be_in_viewport()
    expect(chat.button("Show earlier messages")).to_be_hidden()

    search = chat.page.get_by_label("Search chats")
    with chat.page.expect_response(re.compile("q=history")):
        search.fill("history")
    expect(chat.rows).to_have_count(30)
    chat.rows.last.scroll_into_view_if_needed()
    chat.page.locator(".ub-list").evaluate("(list) => (list.scrollTop = list.scrollHeight)")
    expect(chat.rows).to_have_count(41)
    alice.patch(f"/conversations/{long}", json={"title": "History, renamed"})
    expect(chat.rows.first).to_have_text("History, renamed")
    expect(chat.rows).to_have_count(41)
    expect(chat.prompts).to_have_count(45)
    search.fill("Question 45")
    expect(chat.rows).to_have_text(["History, renamed"])
    search.fill(unique())
    expect(chat.page.get_by_text("No chat matches.")).to_be_visible()


def test_a_guest_has_a_list_of_their_own_that_stays_current(open_chat, model, server):
    chat, stranger = open_chat(guest=True), open_chat(guest=True)
    tab = open_chat(beside=chat)
    session = chat.ask(prompt := model.script(["Half", SILENCE]))
    expect(tab.rows).to_have_text([prompt])
    until(chat, lambda: chat.holds("/feed") + tab.holds("/feed") == 1)
    expect(tab.page.locator(".ub-dot")).to_be_visible()
    server.client(None).cancel(session)
    expect(tab.page.locator(".ub-dot")).to_have_count(0)
    stranger.page.reload()
    expect(stranger.rows).to_have_count(0)
