"""Whatever happens to the connection, the text ends up exact."""

import json
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.page.chat import conversation_url, until
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.waiting import wait_for

STREAM = "**/stream?*"


@pytest.fixture
def halves(model):
    """A prompt whose answer stops after "One" until the gate is set."""
    gate = threading.Event()
    return model.script(["One", gate, " two", 0.02, " three.", STOP, DONE]), gate


def begin(chat, prompt):
    session = chat.ask(prompt)
    expect(chat.text).to_have_text("One")
    return session


def ends_whole(chat):
    chat.reaches("completed")
    expect(chat.text).to_have_text(["One two three."])


def refuse(status, code, **headers):
    return lambda route: route.fulfill(status=status, json={"error": "No.", "code": code}, headers=headers)


def test_a_cut_and_a_503_resume_from_the_pages_own_cursor(open_chat, proxy, halves):
    chat, (prompt, gate) = open_chat(at=proxy), halves
    begin(chat, prompt)
    asked = []
    chat.page.on("request", lambda each: "/stream" in each.url and asked.append((each.url, time.monotonic())))
    chat.page.route(STREAM, refuse(503, "unavailable", **{"Retry-After": "2"}), times=1)
    proxy.cut()
    chat.reaches("reconnecting")
    gate.set()
    expect(chat.notice("reconnecting")).to_be_visible()
    proxy.mend()
    ends_whole(chat)
    assert chat.phases == ["idle", "streaming", "reconnecting", "streaming", "completed"]
    assert {url.split("?")[1] for url, _ in asked} == {"after=2"}
    assert asked[1][1] - asked[0][1] >= 2


def test_a_reload_picks_the_answer_up(chat, halves, model):
    prompt, gate = halves
    begin(chat, prompt)
    chat.page.reload()
    expect(chat.text).to_have_text("One")
    gate.set()
    ends_whole(chat)
    assert len(model.requests[prompt]) == 1


def test_pages_rendered_while_events_are_written_double_nothing(chat, model):
    gate = threading.Event()
    words = [f"w{n} " for n in range(300)]
    chat.ask(model.script([*(item for word in words for item in (word, 0.005)), gate, STOP, DONE]))
    for _ in range(3):
        chat.page.reload()
    gate.set()
    chat.reaches("completed")
    expect(chat.text).to_have_text(["".join(words)])


def test_pings_keep_a_quiet_answer_open_and_their_absence_reconnects(open_chat, proxy, halves):
    chat, (prompt, gate) = open_chat(at=proxy), halves
    chat.page.clock.install()
    chat.page.reload()
    begin(chat, prompt)
    for _ in range(2):  # longer in all than the watchdog's 5 s, with a ping in each stretch
        chat.page.clock.fast_forward(1500)
        chat.page.wait_for_timeout(1500)
    assert chat.phases == ["idle", "streaming"]
    proxy.stall()
    gate.set()
    until(chat, lambda: chat.page.clock.fast_forward(1000) or "reconnecting" in chat.phases)
    ends_whole(chat)


def test_a_gap_causes_a_reconnect(chat, halves):
    def frame(number, delta):
        event = {"type": "text_delta", "delta": delta} if delta else {"type": "start", "model": "scripted"}
        return f"id: {number}\nevent: ai\ndata: {json.dumps({'id': str(number), **event})}\n\n"

    prompt, gate = halves
    body = frame(1, None) + frame(2, "One") + frame(4, "early") + frame(3, "late") + frame(5, "later")
    chat.page.route(STREAM, lambda route: route.fulfill(body=body, content_type="text/event-stream"), times=1)
    with chat.page.expect_request("**/stream?after=2"):
        begin(chat, prompt)
    gate.set()
    ends_whole(chat)
    assert "reconnecting" in chat.phases


@pytest.mark.parametrize("by", ["Resume", "itself"])
def test_five_failures_give_failed_until_resumed(open_chat, proxy, halves, by):
    chat, (prompt, gate) = open_chat(at=proxy), halves
    chat.page.clock.install()
    chat.page.reload()
    begin(chat, prompt)
    proxy.cut()
    until(chat, lambda: chat.page.clock.fast_forward(1000) or "failed" in chat.phases)
    expect(chat.notice("connection")).to_be_visible()
    gate.set()
    if by == "Resume":
        chat.button("Resume").click()
        chat.reaches("reconnecting")
    proxy.mend()
    until(chat, lambda: chat.page.clock.fast_forward(1000) or "completed" in chat.phases)
    ends_whole(chat)


@pytest.mark.parametrize("status", [409, 410])
def test_a_useless_cursor_reloads_the_snapshot(chat, halves, status):
    prompt, gate = halves
    gate.set()
    chat.page.route(STREAM, refuse(status, "pruned"))
    chat.ask(prompt)
    ends_whole(chat)


@pytest.mark.parametrize(("status", "notice"), [(401, "signed_out"), (404, "gone")])
def test_a_refusal_is_explained(chat, model, status, notice):
    chat.page.route(STREAM, refuse(status, "refused"))
    chat.ask("hello")
    expect(chat.notice(notice)).to_be_visible()
    assert chat.phases == ["idle", "failed"]


def test_stop_before_the_post_returns_cancels_that_session(chat, model, alice):
    earlier = chat.ask("hello")
    chat.reaches("completed")
    held = []
    chat.page.route("**/sessions", lambda route: held.append(route), times=1)
    chat.box.fill(model.script([SILENCE]))
    chat.box.press("Enter")
    chat.button("Stop").click()
    chat.reaches("cancelling")
    until(chat, lambda: held)[0].continue_()
    chat.reaches("cancelled")
    assert alice.snapshot(earlier)["phase"] == "completed"


def test_a_message_straight_after_stop_is_accepted_with_the_stopped_text(chat, model):
    begin(chat, model.script(["One", SILENCE]))
    chat.box.fill(prompt := model.script(["Next.", STOP, DONE]))
    chat.page.evaluate(
        "document.querySelector('.ub-stop').click(); document.querySelector('.ub-send').click()"
    )
    expect(chat.text).to_have_text("Next.")
    expect(chat.answers.first).to_have_attribute("data-phase", "cancelled")
    assert model.requests[prompt][0].body["messages"][-2]["content"].startswith("One")


def test_stop_is_retried_and_outranks_deltas_and_disconnects(open_chat, proxy, model):
    chat, gate, failing = open_chat(at=proxy), threading.Event(), threading.Event()
    session = begin(chat, model.script(["One", gate, " two", SILENCE]))
    failing.set()
    chat.page.route(
        f"**/sessions/{session}",
        lambda route: route.fulfill(status=500) if failing.is_set() else route.continue_(),
    )
    chat.button("Stop").click()
    gate.set()
    expect(chat.text).to_have_text("One two")
    chat.page.context.set_offline(True)
    with chat.page.expect_event("requestfailed", lambda request: "/stream" in request.url):
        proxy.cut()
    failing.clear()
    proxy.mend()
    chat.page.context.set_offline(False)
    chat.reaches("cancelled")
    assert chat.phases == ["idle", "streaming", "cancelling", "cancelled"]


def test_leaving_at_once_does_not_lose_the_answer(chat, halves, model, alice):
    prompt, gate = halves
    chat.box.fill(prompt)
    chat.page.evaluate("document.querySelector('.ub-send').click(); location.href = '/healthz'")
    chat.page.wait_for_url("**/healthz")
    found = wait_for(lambda: alice.get("/conversations", params={"q": prompt}).json()["conversations"])
    gate.set()
    [session] = alice.get(f"/conversations/{found[0]['id']}").json()["sessions"]
    assert alice.answer(session["id"])["text"] == "One two three."
    assert len(model.requests[prompt]) == 1


def test_seven_tabs_share_one_feed_and_leave_room_for_stop(open_chat, model, alice):
    tabs = []
    for _ in range(7):
        session = alice.create(model.script(["One", SILENCE]))
        tabs.append(open_chat(conversation_url(alice, session), beside=tabs[0] if tabs else None))
        expect(tabs[-1].text).to_have_text("One")

    def held(ending):
        return sum(tab.holds(ending) for tab in tabs)

    until(tabs[0], lambda: (held("/feed"), held("/stream")) == (1, 4))
    tabs[6].button("Stop").click()
    tabs[6].reaches("cancelled")

    for tab in tabs[:6]:
        tab.set_hidden(True)
    until(tabs[0], lambda: (tabs[6].holds("/feed"), held("/feed"), held("/stream")) == (1, 1, 0))
    for tab in tabs[:6]:
        alice.cancel(tab.answer.get_attribute("data-session"))
    tabs[0].set_hidden(False)
    tabs[0].reaches("cancelled")
