"""The template tags, on a host's page with styles and an htmx of its own."""

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.template import Context, Template
from playwright.sync_api import expect

from tests.page.texts import DEMO_TEXT
from tests.support.manual import examples
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, call

HOSTS_STYLES = """() => ["html", "body", "#own", "#own-button", "td"].map((selector) => {
  const style = getComputedStyle(document.querySelector(selector));
  return [...style].filter((name) => !/size|width|height|origin/.test(name)).map((name) => style[name]);
})"""


def test_answers_can_be_approved_and_stopped_and_only_by_their_owner(open_chat, alice, server, model):
    asking = alice.create(
        model.script([call("refund", {"order_id": 1}), CALLS, DONE], ["After.", STOP, DONE])
    )
    running = alice.create(model.script(["Half", SILENCE]))
    bobs = server.client("bob").create(model.script(["A secret.", STOP, DONE]))
    server.client("bob").finish(bobs)
    host = open_chat(f"/host?answer={asking}&answer={running}&answer={bobs}&answer=nonsense")
    expect(host.answers).to_have_count(2)
    assert "A secret." not in host.page.content()
    expect(host.page.locator("p:visible", has_text="does not exist")).to_have_count(2)
    host.button("Approve").click()
    expect(host.answers.first).to_have_attribute("data-phase", "completed")
    host.button("Stop").click()
    host.reaches("cancelled")
    expect(host.text.locator("p")).to_have_css("color", "rgb(13, 13, 13)")
    expect(host.button("Stop")).to_have_count(0)


def test_a_chat_leaves_its_hosts_page_alone_and_survives_a_reload(open_chat, model):
    host = open_chat("/host")
    untouched = host.page.evaluate(HOSTS_STYLES)
    url = host.go("/host?chat").page.url
    host.ask(model.script([DEMO_TEXT, SILENCE]))
    host.page.reload()
    expect(host.text.locator("math").first).to_be_visible()
    host.button("Stop").click()
    host.reaches("cancelled")
    assert host.page.evaluate(HOSTS_STYLES) == untouched
    assert (host.page.url, host.page.title()) == (url, "Shop")
    assert host.page.evaluate("htmx") == "the host's own"
    assert host.page.locator("#own-button").get_attribute("data-htmx-powered") is None


def test_a_tag_without_the_request_says_so():
    with pytest.raises(ImproperlyConfigured, match="need the request"):
        Template("{% load unbroken %}{% unbroken_chat %}").render(Context())


def test_the_manuals_styles_apply(open_chat):
    host = open_chat("/host?chat")
    host.page.add_style_tag(content=examples("chat-page.md", "css")[0])
    expect(host.page.locator("unbroken-chat")).to_have_css("height", "500px")
    expect(host.box).to_have_css("color", "rgb(40, 0, 80)")
