"""Accessibility, themes, phones, Chinese, and the weight of the scripts."""

import gzip
import re
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sessions_app.store.conversations import PAGE_SIZE
from tests.page.chat import conversation_url
from tests.page.texts import DEMO_TEXT
from tests.support.model_server import CALLS, DONE, STOP, call, chunk

TOO_SMALL = """(all) =>
  all.filter((each) => Math.min(each.offsetWidth, each.offsetHeight) < 44).map((each) => each.outerHTML)"""
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def findings(chat):
    violations = Axe().run(chat.page).response["violations"]
    return [
        (each["id"], each["nodes"][0]["html"])
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


@pytest.fixture(scope="module")
def varied(server, model):
    """The URL of a conversation with every kind of part, a failure, and an approval that waits.

    The sidebar beside it has more than a page of others.
    """
    alice = server.client("alice")
    for _ in range(PAGE_SIZE):
        alice.finish(alice.create(model.script(["Hi.", STOP, DONE])))
    thinking = [chunk({"reasoning_content": "Hmm."}), call("find_order", {"customer": "Ann"}), CALLS, DONE]
    session = alice.create(model.script(thinking, [DEMO_TEXT, STOP, DONE]))
    for script in (["Half"], [call("refund", {"order_id": 1}), CALLS, DONE]):
        alice.finish(session)
        session = alice.follow_up(session, model.script(script))
    alice.until(session, "tool_approval")
    return conversation_url(alice, session)


@pytest.mark.parametrize(("scheme", "device"), [("light", {}), ("dark", PHONE)])
def test_axe_finds_nothing_serious_and_nothing_overflows(open_chat, varied, scheme, device):
    chat = open_chat(color_scheme=scheme, **device)
    assert not findings(chat)
    chat.go(varied)
    expect(chat.page.locator("math").first).to_be_attached()
    expect(chat.page.locator(".hljs-keyword").first).to_be_attached()
    chat.page.locator("details").evaluate_all("(all) => all.forEach((each) => (each.open = true))")
    assert not findings(chat)
    assert chat.page.locator(".ub-scroll").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    if device:
        expect(chat.rows.first).to_be_hidden()
        chat.button("Open the sidebar").tap()
        expect(chat.button("Show more")).to_be_attached()
        assert not chat.page.locator(":is(button, select, summary, .ub-row > a):visible").evaluate_all(
            TOO_SMALL
        )
    chat.choose("prompt", "Delete")
    assert not findings(chat)


def test_a_chosen_theme_outlasts_a_reload(chat):
    chat.button("alice").click()
    chat.page.get_by_label("Theme").select_option("dark")
    for _ in ("chosen", "reloaded"):
        expect(chat.page.locator("body")).to_have_css("background-color", "rgb(33, 33, 33)")
        chat.page.reload()


def test_an_approval_by_keyboard_with_few_announcements(chat, model):
    gate = threading.Event()
    prompt = model.script(
        [call("refund", {"order_id": 1}), CALLS, DONE], ["It is", gate, " done.", STOP, DONE]
    )
    said = chat.answer.get_by_role("status").get_by_role("img")
    chat.page.keyboard.type(f"{prompt}\n")
    expect(said).to_have_accessible_name("A tool needs approval.")
    for _ in range(4):
        if not chat.button("Approve").evaluate("(button) => button === document.activeElement"):
            chat.page.keyboard.press("Shift+Tab")
    chat.page.keyboard.press("Enter")
    expect(chat.text).to_have_text("It is")
    expect(chat.answer.locator("summary:visible")).to_be_focused()
    expect(said).to_have_accessible_name("Answering…")
    gate.set()
    expect(said).to_have_accessible_name("The answer is complete. It is done.")


def test_the_page_in_chinese(chat):
    chat.button("alice").click()
    chat.page.get_by_label("Language").select_option("zh-hans")
    expect(chat.page.locator("html")).to_have_attribute("lang", "zh-hans")
    chat.page.get_by_label("模型", exact=True).select_option("demo")
    chat.button("等我批准后寄出报告").click()
    chat.button("批准").click()
    expect(chat.text.last).to_have_text("好了，报告已经发出。")
    expect(chat.button("重新生成")).to_be_visible()


def test_the_page_is_light_and_needs_no_other_host(chat, server):
    responses = []
    chat.page.on("response", lambda response: responses.append(response))
    policy = chat.page.reload().headers["content-security-policy"]

    def weight():
        return sum(len(gzip.compress(each.body())) for each in responses if each.url.endswith(".js"))

    assert 30_000 < weight() < 80_000
    chat.ask("hello")
    expect(chat.text.locator("p")).to_be_visible()
    assert weight() < 150_000
    assert all(each.url.startswith(server.url) for each in responses)
    assert "script-src 'self';" in policy and not re.search("unsafe|http", policy)
