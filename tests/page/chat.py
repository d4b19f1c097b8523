"""The chat page, as a person uses it."""

import re
import uuid
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.seed import PASSWORD
from tests.support.waiting import wait_for

expect.set_options(timeout=30_000)

API_KEY = "sk-a-key-for-the-scripted-model"
PHASE_RECORDER = """
window.phases = [];
new MutationObserver((changes) => changes.forEach(({ target }) => {
  if (phases.at(-1) !== target.dataset.phase) phases.push(target.dataset.phase);
})).observe(document, { subtree: true, attributeFilter: ["data-phase"] });
"""
SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


class Chat:
    def __init__(self, page):
        self.page = page
        self.faults = []
        self.open_requests = set()
        page.add_init_script(PHASE_RECORDER)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        page.on("request", lambda request: self.open_requests.add(request))
        for ending in ("requestfinished", "requestfailed"):
            page.on(ending, lambda request: self.open_requests.discard(request))
        self.box = page.locator("textarea[name=prompt]")
        self.answers = page.locator("unbroken-answer")
        self.answer = self.answers.last
        self.text = self.answer.locator(".ub-text")
        self.prompts = page.locator(".ub-bubble")
        self.trouble = page.locator(".ub-trouble")
        self.model = page.get_by_role("combobox", name="Model")
        self.rows = page.locator(".ub-row > a")

    def go(self, url="/"):
        self.page.goto(url)
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def ask(self, prompt, model=None):
        """Send a message, and return its session's id."""
        count = self.answers.count()
        if model:
            self.model.select_option(model)
        self.box.fill(prompt)
        self.button("Send").click()
        expect(self.answers.nth(count)).to_have_attribute("data-session", re.compile("."))
        return self.answer.get_attribute("data-session")

    def reaches(self, phase):
        expect(self.answer).to_have_attribute("data-phase", phase)

    @property
    def phases(self):
        return self.page.evaluate("phases")

    def send(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def hold(self, pattern):
        """Keep the next such request from the server, as a slow link does. Returns a list that gets it."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)
        return held

    def sign_in(self, user, url="/accounts/login/"):
        if url:
            self.go(url)
        self.page.locator("[name=username]").fill(user)
        self.page.locator("[name=password]").fill(PASSWORD)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(lambda now: "login" not in now)
        return self

    def notice(self, name):
        return self.answer.locator(f"[data-notice={name}]")

    def set_hidden(self, hidden):
        self.page.evaluate(SET_HIDDEN, hidden)

    def holds(self, ending):
        """How many requests to such a path are open."""
        return sum(request.url.split("?")[0].endswith(ending) for request in self.open_requests)

    def choose(self, title, option):
        row = self.page.locator(".ub-row", has_text=title).first
        row.hover()
        row.get_by_role("button").click()
        self.page.locator("#ub-options").get_by_text(option).click()


def conversation_url(client, session):
    return f"/c/{client.snapshot(session)['conversationId']}"


def page_with(template, **options):
    """The address of a host's page that is rendered from this template."""
    return f"/any?{urlencode({'template': template, **options})}"


def until(chat, condition):
    """Wait for a condition while Playwright goes on delivering events."""
    return wait_for(lambda: chat.page.evaluate("0") or condition())


def unique(word="topic"):
    return f"{word} {uuid.uuid4().hex[:8]}"
