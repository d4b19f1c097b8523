"""Sources, cards, progress, a tool's file and feedback, from a real server."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.page.chat import conversation_url, page_with, until
from tests.page.test_intent import fail_once
from tests.support.model_server import CALLS, DONE, STOP, call

STRICT = "default-src 'self'"


@pytest.mark.parametrize("embedded", [False, True])
def test_a_tools_extras_are_the_same_live_and_after_a_reload(open_chat, alice, model, embedded):
    gate = threading.Event()
    found = [gate, call("find_order", {"customer": "<img src=/x> Ann"}), CALLS, DONE]
    session = alice.create(prompt := model.script(found, ["It has shipped [1][2].", STOP, DONE]))
    tag = page_with(f'{{% unbroken_answer "{session}" %}}', policy=STRICT)
    chat = open_chat(tag if embedded else conversation_url(alice, session))
    fail_once(chat, "**/cards/*")
    gate.set()
    card, seen = chat.page.locator(".ub-hosts-card"), []
    for _ in ("live", "reloaded"):
        chat.reaches("completed")
        expect(card).to_have_text(
            "Order 7 Customer <img src=/x> Ann Status Shipped Track it Order again", use_inner_text=True
        )
        expect(chat.text.get_by_role("link", name="[2]")).to_have_attribute("href", "/kb/2/")
        expect(chat.page.locator(".ub-sources a")).to_have_text(["Shipping times", "Returns <b>policy</b>"])
        seen.append(chat.page.locator(".ub-parts").inner_html())
        chat.page.route("**/cards/*", lambda route: route.abort())  # a loaded page has them already
        chat.page.reload()
    assert seen[0] == seen[1]
    chat.button("Order again").click()  # its data-action is the host's own

    fail_once(chat, "**/files/*")
    chat.page.get_by_role("link", name="订单 7.csv").click()
    expect(chat.trouble).to_contain_text("could not be reached")
    with chat.page.expect_download() as saved:
        chat.button("Try again").click()
    assert saved.value.suggested_filename == "订单 7.csv"
    assert saved.value.path().read_bytes() == b"sku,count\n1,2\n"
    assert len(model.requests[prompt]) == 2


def test_a_broken_card_is_its_text(chat, model):
    broken = call("find_order", {"customer": "Ann", "template": "no-such.html"})
    chat.ask(model.script([broken, CALLS, DONE], ["So.", STOP, DONE]))
    expect(chat.page.locator(".ub-hosts-card > p")).to_have_text("Order 7 has shipped.")


def test_a_running_tool_shows_its_progress(chat, model):
    chat.ask(model.script([call("crawl"), CALLS, DONE]))
    for _ in ("live", "reloaded"):
        expect(chat.page.get_by_text("Page <3> of 9")).to_be_visible()
        chat.page.reload()
    chat.button("Stop").click()
    chat.reaches("cancelled")
    expect(chat.page.get_by_text("Page <3> of 9")).to_have_count(0)


@pytest.mark.parametrize("embedded", [False, True])
def test_thumbs_and_a_comment_show_what_the_server_has(chat, alice, embedded):
    session = chat.ask("hello")
    if embedded:
        chat.go(page_with(f'{{% unbroken_answer "{session}" %}}'))
    good, bad = chat.button("Good answer"), chat.button("Bad answer")
    comment = chat.page.get_by_role("textbox", name="Your comment")
    fail_once(chat, "**/feedback")
    good.click()
    expect(chat.trouble).to_contain_text("could not be reached")
    expect(good).to_have_attribute("aria-pressed", "false")
    bad.click()
    comment.fill('Too "short"')
    chat.page.reload()
    expect(bad).to_have_attribute("aria-pressed", "true")
    comment.press("Enter")
    expect(bad).to_be_focused()
    assert alice.snapshot(session)["feedback"] == {"rating": "down", "comment": 'Too "short"'}
    chat.page.reload()
    chat.button("Your comment").click()
    expect(comment).to_have_value('Too "short"')
    bad.click()
    until(chat, lambda: alice.snapshot(session)["feedback"] is None)
    expect(comment).to_have_count(0)


def test_a_models_title_arrives_in_the_list_and_the_tab(open_chat, make_site, model):
    titled = make_site(MODEL="demo", MODELS={"titler": {"BASE_URL": model.url}}, TITLE_MODEL="titler").serve()
    chat = open_chat(at=titled)
    chat.ask("What is the weather?")
    expect(chat.rows).to_have_text([re.compile("^Hello")])
    expect(chat.page).to_have_title(re.compile("^Hello"))
