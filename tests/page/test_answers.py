"""What an answer looks like in each phase."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.page.chat import API_KEY, conversation_url, until
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, Status, call, chunk


def test_the_weather_answer_is_text_a_tool_and_text(chat, alice):
    chat.page.get_by_label("Model", exact=True).select_option("demo")
    expect(chat.page.get_by_text("This is a scripted demo")).to_be_visible()
    chat.button("What is the weather in Shanghai?").click()
    chat.reaches("completed")
    assert chat.phases == ["idle", "streaming", "completed"]
    parts = chat.answer.locator(".ub-parts > *")
    expect(parts).to_have_text(
        [re.compile("^Let me check"), re.compile("get_weather"), re.compile("^It is 18°C")]
    )
    parts.nth(1).locator("summary:visible").click()
    expect(chat.answer.locator(".ub-tool-output")).to_be_visible()
    expect(chat.answer.locator(".ub-tool-output")).to_have_text("Shanghai 18°C, cloudy")
    assert chat.answer.locator(".ub-tool-input").inner_text().split() == ["city", "Shanghai"]
    assert chat.page.url.endswith(conversation_url(alice, chat.answer.get_attribute("data-session")))
    until(chat, lambda: chat.holds("/stream") == 0)

    chat.button("Tokens and time").click()
    expect(chat.page.locator(".ub-details")).to_have_text(
        re.compile(r"demo ·\s+\d+ tokens in.*s in all", re.S)
    )


def test_a_failed_answer_keeps_its_text(chat):
    chat.ask("please fail", "demo")
    for _ in ("live", "reloaded"):
        chat.reaches("failed")
        expect(chat.text).to_have_text("Let me work that out. The first thing to know is")
        expect(chat.notice("failed")).to_contain_text("The answer failed. The demo model failed on purpose.")
        chat.page.reload()


def test_stop_is_confirmed_by_the_server_even_after_a_reload(chat, model):
    prompt = model.script(["Half", SILENCE])
    chat.ask(prompt)
    expect(chat.text).to_have_text("Half")
    chat.page.reload()
    chat.button("Stop").click()
    chat.reaches("cancelled")
    assert chat.phases[-2:] == ["cancelling", "cancelled"]
    expect(chat.text).to_have_text("Half")
    expect(chat.notice("cancelled")).to_be_visible()
    expect(chat.button("Stop")).to_be_hidden()
    assert model.requests[prompt][0].hung_up.wait(30)


def test_a_silent_model_shows_a_waiting_indicator_and_can_be_stopped(chat, model):
    prompt = model.script([SILENCE])
    chat.ask(prompt)
    expect(chat.page.get_by_label("Waiting for the model")).to_be_visible()
    until(chat, lambda: model.requests[prompt])
    chat.page.keyboard.press("Escape")
    chat.reaches("cancelled")
    expect(chat.page.get_by_label("Waiting for the model")).to_be_hidden()
    assert model.requests[prompt][0].hung_up.wait(30)


@pytest.mark.parametrize(
    ("choice", "status", "output"),
    [("Approve", "Done", "Refunded 9007199254740993."), ("Deny", "Denied", "")],
)
def test_an_approval_waits_for_its_decision(chat, model, choice, status, output):
    asking = [call("refund", {"order_id": 2**53 + 1}), CALLS, DONE]
    chat.ask(model.script(asking, ["After.", STOP, DONE]))
    for _ in ("live", "reloaded"):
        chat.reaches("waiting")
        expect(chat.answer.locator(".ub-tool-input")).to_contain_text("9007199254740993")
        chat.page.reload()
    chat.page.route("**/approvals/*", lambda route: route.abort(), times=1)
    chat.button(choice).click()
    expect(chat.trouble).to_contain_text("could not be reached")
    chat.button(choice).click()
    chat.reaches("completed")
    expect(chat.answer.locator(".ub-tool-status:visible")).to_have_text(status)
    expect(chat.answer.locator(".ub-tool-output")).to_contain_text(output)
    expect(chat.button(choice)).to_be_hidden()


def test_an_interrupted_tool_may_still_take_effect(chat, model):
    chat.ask(model.script([call("hang"), CALLS, DONE]))
    expect(chat.answer.locator(".ub-tool-status:visible")).to_have_text("Running")
    chat.button("Stop").click()
    expect(
        chat.answer.get_by_text("may still take effect", exact=False).locator("visible=true")
    ).to_have_count(1)


def test_reasoning_is_folded_and_not_copied_with_a_cut_off_answer(open_chat, model):
    chat = open_chat(permissions=["clipboard-read", "clipboard-write"])
    gate = threading.Event()
    text = "Run:\n\n```python\nprint('<b>')\n```"
    chat.ask(model.script([chunk({"reasoning_content": "Hmm."}), gate, text, chunk(finish="length"), DONE]))
    expect(chat.answer.get_by_text("Thinking…")).to_be_visible()
    gate.set()
    expect(chat.notice("length")).to_be_visible()
    expect(chat.answer.get_by_text("Hmm.")).to_be_hidden()
    chat.answer.get_by_text("Reasoning").click()
    expect(chat.answer.get_by_text("Hmm.")).to_be_visible()
    expect(chat.text.locator(".hljs-string")).to_have_text("'<b>'")
    for name, copied in [("Copy code", "print('<b>')"), ("Copy the answer", text)]:
        chat.button(name).click()
        until(chat, lambda copied=copied: chat.page.evaluate("navigator.clipboard.readText()") == copied)


def test_the_page_says_when_old_turns_were_left_out(open_chat, alice):
    first = alice.create("word " * 700, model="small")
    alice.finish(first)
    chat = open_chat(conversation_url(alice, first))
    expect(chat.notice("trimmed")).to_be_hidden()
    chat.ask("more " * 700)  # the picker has followed the conversation's model
    chat.reaches("completed")
    expect(chat.notice("trimmed")).to_be_visible()
    expect(chat.notice("trimmed")).to_contain_text("Oldest turns left out: 1")


def test_withdrawn_text_goes_and_the_page_says_why(make_site, model, open_chat):
    server = make_site(**model.settings, LEASE_SECONDS=2).serve()
    chat = open_chat(at=server)
    chat.ask(model.script(["First try", SILENCE], ["Second try.", STOP, DONE]))
    expect(chat.text).to_have_text("First try")
    chat.page.evaluate(
        """addEventListener("animationstart", ({ target }) => {
          window.fading ??= target.closest(".ub-withdrawn")?.textContent;
        })"""
    )
    server.restart()
    chat.reaches("completed")
    expect(chat.text).to_have_text(["Second try."])
    expect(chat.notice("recovered")).to_be_visible()
    assert chat.page.evaluate("window.fading").strip() == "First try"
    assert "reconnecting" in chat.phases


def test_nothing_from_a_model_makes_a_request(chat, model, server):
    bait = f"{server.url}/bait?d=secret"
    text = f'![c]({bait}) <img src="{bait}"> <p hx-get="{bait}" data-ub-get="{bait}" data-ub-trigger="load">'
    asked = []
    chat.page.on("request", lambda request: asked.append(request.url))
    chat.ask(f"{text} {model.script([text, call('echo', {'text': text}), CALLS, DONE], [text, STOP, DONE])}")
    for _ in ("live", "reloaded"):
        chat.reaches("completed")
        chat.answer.locator("summary:visible").click()
        expect(chat.answer.locator(".ub-tool-output")).to_have_text(text)
        expect(chat.text.last.get_by_role("link", name="c", exact=True)).to_have_attribute("href", bait)
        expect(chat.prompts).to_contain_text(text)
        expect(chat.page.locator(".ub-thread img, .ub-list img")).to_have_count(0)
        chat.page.reload()
    assert not [url for url in asked if "bait" in url]


def test_a_key_in_a_providers_error_does_not_reach_the_page(chat, model):
    prompt = model.script([Status(401, {"error": {"message": f"Incorrect API key provided: {API_KEY}"}})])
    chat.ask(prompt)
    chat.reaches("failed")
    assert API_KEY in str(model.requests[prompt][0].headers)
    assert API_KEY not in chat.page.content() + chat.page.reload().text()


@pytest.mark.parametrize("ending", [[SILENCE], [chunk(finish="length"), DONE]], ids=["stopped", "length"])
def test_continue_goes_on_from_a_cut_answer(chat, model, ending):
    begun = "The first thing to know about a cursor is that"
    chat.ask(model.script([begun, *ending], [begun, " it only grows.", STOP, DONE]))
    expect(chat.text).to_have_text(begun)
    if ending == [SILENCE]:
        chat.button("Stop").click()
    chat.button("Continue").click()
    expect(chat.text).to_have_text([f"{begun} it only grows."])
    expect(chat.page.locator(".ub-switcher")).to_have_text("2/2")
    expect(chat.button("Continue")).to_have_count(0)


def test_a_hanging_or_failing_model_is_named_and_can_be_tried_again(chat, model):
    chat.page.clock.install()
    chat.page.reload()
    chat.ask(model.script([SILENCE]))
    chat.reaches("streaming")
    until(chat, lambda: chat.page.clock.fast_forward(2000) or chat.notice("quiet").is_visible())
    chat.button("Stop").click()
    chat.ask(model.script([Status(429, headers={"Retry-After": "20"})]))
    expect(chat.notice("retrying")).to_contain_text(re.compile(r"Retrying in \d+ s"))
    chat.button("Stop").click()
    chat.ask("please fail", "demo")
    chat.button("Try again").click()
    expect(chat.page.locator(".ub-switcher").last).to_have_text("2/2")
