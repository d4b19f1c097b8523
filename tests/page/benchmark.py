"""Measure the chat page in Chromium: `python -m tests.page.benchmark`. docs/chat-page.md has the method."""

import gzip
import json
import statistics
import tempfile

from playwright.sync_api import sync_playwright

from tests.page import history
from tests.page.chat import Chat
from tests.page.texts import LONG_TEXTS
from tests.support.client import Client
from tests.support.model_server import DONE, STOP, ModelServer
from tests.support.site import Site
from tests.support.waiting import program

DELTA = 5
DELTAS_A_BURST, SECONDS_A_BURST = 20, 0.01  # 10 KB a second
OPENINGS = 9

MARK_THE_END = """addEventListener("unbroken:phase", ({ detail }) => {
  if (detail.phase === "completed") window.ended = performance.mark("ended");
})"""
NOTE_THE_OPENING = """addEventListener("DOMContentLoaded", function look() {
  if (document.querySelector(".ub-plain")) return requestAnimationFrame(look);
  requestAnimationFrame(() => setTimeout(() => (window.opened = performance.now())));
})"""


def scripts(chat):
    responses = []
    chat.page.on("response", lambda response: responses.append(response))

    def weigh(when):
        sizes = [len(gzip.compress(each.body())) for each in responses if each.url.endswith(".js")]
        print(f"{when}: {len(sizes)} scripts, {sum(sizes) / 1000:.1f} KB gzipped")

    chat.go()
    weigh("A new chat")
    chat.ask("hello")
    chat.text.locator("p").wait_for()
    weigh("With an answer")


def streaming(browser, chat, model, kind):
    text, script = LONG_TEXTS[kind], []
    for number, at in enumerate(range(0, len(text), DELTA)):
        script += [text[at : at + DELTA], *[SECONDS_A_BURST] * (number % DELTAS_A_BURST == 0)]
    chat.go().page.evaluate(MARK_THE_END)
    chat.box.fill(model.script([*script, STOP, DONE]))
    browser.start_tracing(page=chat.page, categories=["toplevel", "blink.user_timing"])
    chat.box.press("Enter")
    chat.page.wait_for_function("() => window.ended", polling=500, timeout=120_000)
    chat.page.wait_for_timeout(1000)
    events = json.loads(browser.stop_tracing())["traceEvents"]
    end = next(each for each in events if each["name"] == "ended")
    on_main = [each for each in events if each.get("tid") == end["tid"] and "tdur" in each]
    tasks = [each for each in on_main if each["name"].endswith("RunTask")]
    before = [each for each in tasks if each["ts"] + each["dur"] < end["ts"]]
    last = [each for each in tasks if each["ts"] + each["dur"] >= end["ts"]]

    def longest(some, clock):
        return max(each[clock] for each in some) / 1000

    print(
        f"{kind}: longest task {longest(before, 'dur'):.0f} ms ({longest(before, 'tdur'):.0f} ms of CPU),"
        f" then {longest(last, 'dur'):.0f} ms in the last render"
    )


def opening(chat, site):
    chat.page.add_init_script(NOTE_THE_OPENING)
    conversations = dict(zip((20, 500), history.add_to(site, "alice", 20, 500), strict=True))
    times = {turns: [] for turns in conversations}
    for _ in range(OPENINGS):
        for turns, conversation in conversations.items():
            chat.go(f"/c/{conversation}")
            times[turns].append(chat.page.wait_for_function("() => window.opened").json_value())
    for turns, taken in times.items():
        print(f"{turns} turns: open in {statistics.median(taken):.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, sync_playwright() as playwright:
        site = Site(folder, **model.settings).seed()
        try:
            url = site.serve().url
            browser = playwright.chromium.launch(executable_path=program("chromium"))
            context = browser.new_context(base_url=url)
            cookies = Client(url).sign_in("alice").cookies.items()
            context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies])
            chat = Chat(context.new_page())
            scripts(chat)
            for kind in LONG_TEXTS:
                streaming(browser, chat, model, kind)
            opening(chat, site)
        finally:
            site.close()


if __name__ == "__main__":
    main()
