"""The chat page through WebDriver, with the waiting that Playwright does by itself."""

import contextlib

from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys

from tests.support.waiting import wait_for

WATCH = """
const keep = (fault) => (sessionStorage.faults = `${sessionStorage.faults ?? ""}${fault}\\n`);
// That notice says only that an observer will run in the next frame.
addEventListener("error", ({ message }) => message.startsWith("ResizeObserver loop") || keep(message));
addEventListener("unhandledrejection", (event) => keep(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => keep(event.violatedDirective));
"""
SHOWN = "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
BOX = "textarea[name=prompt]"


class Window:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url
        self.run = driver.execute_script

    def go(self, path):
        self.driver.get(self.url + path)
        return self._loaded()

    def reload(self):
        self.driver.refresh()
        self._loaded()

    def _loaded(self):
        self.run(WATCH)
        # WebKit's driver returns as soon as the HTML is parsed, when no script of the page has run yet.
        wait_for(lambda: self.run("return document.readyState") == "complete", what="the page's scripts")
        return self

    def faults(self):
        return self.run("return sessionStorage.faults ?? ''").splitlines()

    def find(self, selector):
        """The last of those that are shown, once there is one."""
        return wait_for(lambda: self.run(SHOWN, selector), what=selector)[-1]

    def texts(self, selector):
        return self.run(f"{SHOWN}.map((each) => each.textContent.trim())", selector)

    def shows(self, selector, *texts):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: self.texts(selector) == list(texts))
        assert (found := self.texts(selector)) == list(texts), found

    def click(self, selector, hovering=None):
        def clicked():
            with contextlib.suppress(WebDriverException):  # it was covered, or has just been replaced
                if hovering:
                    # WebKit hovers over a new element only once the pointer has moved.
                    pointer = ActionChains(self.driver).move_to_element(self.find(hovering))
                    pointer.move_by_offset(2, 0).perform()
                if self.run("return arguments[0].ariaDisabled", control := self.find(selector)) != "true":
                    control.click()
                    return True
            return False

        wait_for(clicked, what=f"a click on {selector}")

    def act(self, action, hovering=None):
        self.click(f"[data-action={action}]:enabled", hovering)

    def ask(self, prompt):
        self.find(BOX).send_keys(prompt, Keys.ENTER)
        wait_for(lambda: prompt in self.texts(".ub-turn:has([data-session]) .ub-bubble"), what="the prompt")
        return self.find("unbroken-answer").get_attribute("data-session")

    def reaches(self, phase):
        self.find(f".ub-turn:last-of-type unbroken-answer[data-phase={phase}]")
