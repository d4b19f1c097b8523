"""The embedded parts as a guest: in a host's framework, layout, modal and Content-Security-Policy."""

import shutil
import subprocess
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.page.chat import page_with
from tests.page.texts import DEMO_TEXT
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, call
from tests.support.waiting import program

BOOTSTRAP = '<link rel="stylesheet" href="/npm/bootstrap/dist/css/bootstrap.css">'
BULMA = '<link rel="stylesheet" href="/npm/bulma/css/bulma.css">'
TAILWIND = '<link rel="stylesheet" href="/npm/tailwindcss/preflight.css">'
DARK, LIGHT = "rgb(33, 33, 33)", "rgb(255, 255, 255)"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    shutil.copytree(Path(__file__).parent / "hosts", folder, dirs_exist_ok=True)
    subprocess.run(
        [program("npm"), "ci", "--silent", "--ignore-scripts", "--no-audit"], cwd=folder, check=True
    )
    return folder / "node_modules"


@pytest.fixture
def host(open_chat, packages):
    """A browser that prefers dark, with the frameworks under /npm/."""
    chat = open_chat("/healthz", color_scheme="dark")
    chat.page.route(
        "**/npm/**", lambda route: route.fulfill(path=packages / route.request.url.split("/npm/")[1])
    )
    return chat


@pytest.mark.slow
def test_an_answer_and_a_chat_are_readable_on_each_framework(host, alice, model):
    found = [call("find_order", {"customer": "Ann"}), CALLS, DONE]
    session = alice.create(model.script(found, [DEMO_TEXT, call("refund", {"order_id": 1}), CALLS, DONE]))
    alice.until(session, "tool_approval")
    tags = f'{{% unbroken_answer "{session}" %}}{{% unbroken_chat %}}{{% unbroken_approvals %}}'
    for around, background in [
        (f'{BULMA}<div class="box content">', DARK),
        (f'{BULMA}<div class="box content has-background-white">', LIGHT),
        (f'{BOOTSTRAP}<div class="card bg-dark"><div class="card-body">', DARK),
        (f'{BOOTSTRAP}<div data-bs-theme="dark"><div class="card bg-light">', LIGHT),
        (f'{TAILWIND}<div style="background: oklch(21% 0.03 264)">', DARK),
        (f'{TAILWIND}<div style="background: linear-gradient(#000, #003)">', LIGHT),
    ]:
        host.go(page_with(around + tags))
        expect(host.answer.locator(".hljs-keyword").first).to_be_visible()
        expect(host.page.locator(".ub-framed").first).to_have_css("background-color", background)
        found = Axe().run(host.page, ".unbroken", {"runOnly": ["color-contrast"]}).response["violations"]
        assert not [node["html"] for each in found for node in each["nodes"]], around
        expect(host.text.locator("ul").first).to_have_css("list-style-type", "disc")

    host.go(page_with(BOOTSTRAP + tags))
    expect(host.page.locator(".badge")).to_have_css("font-weight", "700")  # the host's class, in its card
    host.page.evaluate("document.documentElement.dataset.bsTheme = 'dark'")
    expect(host.page.locator("unbroken-chat")).to_have_css("background-color", DARK)


@pytest.mark.slow
def test_escape_has_one_effect_in_a_modal(host, model):
    modal = '<div class="modal" id="m" tabindex="-1"><div class="modal-dialog"><div class="modal-content">'
    script = '<script src="/npm/bootstrap/dist/js/bootstrap.bundle.js"></script>'
    for around, show in [
        (BOOTSTRAP + script + modal, "new bootstrap.Modal(m).show()"),
        ('<dialog id="m">', "m.showModal()"),
    ]:
        host.go(page_with(around + "{% unbroken_chat %}")).page.evaluate(show)
        host.send(model.script(["Half", SILENCE]))
        host.reaches("streaming")
        host.box.press("Escape")
        host.reaches("cancelled")
        expect(host.box).to_be_visible()
        host.box.press("Escape")
        expect(host.box).to_be_hidden()


@pytest.mark.slow
def test_a_hosts_htmx_can_swap_a_chat_in_and_hears_nothing_of_ours(host):
    piece = page_with("{% unbroken_chat %}")
    host.go(
        page_with(
            '<script src="/npm/htmx.org/dist/htmx.js"></script><body hx-boost="true">'
            f'<button hx-get="{piece}" hx-target="#slot">Help</button><div id="slot"></div>'
        )
    )
    host.page.evaluate("heard = []; addEventListener('htmx:before:request', (event) => heard.push(event))")
    for turns in (1, 2):
        host.page.evaluate("slot.replaceChildren()")
        host.button("Help").click()
        expect(host.prompts).to_have_count(turns - 1)
        expect(host.page.locator(".ub-embedded")).to_have_attribute("data-tone", "")
        host.ask("hello")
        expect(host.text).to_have_text("Hello.")
        host.reaches("completed")
        expect(host.page.locator("[aria-current=page]")).to_have_text("hello")
    assert host.page.evaluate("[heard.length, htmx.version[0]]") == [0, "2"]


def test_a_chat_takes_the_room_of_a_flex_row_or_a_grid(open_chat):
    chat = open_chat("/healthz")
    for layout, least, most in [
        ("display: flex", 1000, 1280),
        ("display: flex; width: 340px", 250, 340),
        ("display: flex; flex-direction: column; align-items: center", 600, 1280),
        ("display: grid; grid-template-columns: 200px 1fr", 1000, 1080),
        ("display: grid; grid-template-columns: auto auto; justify-content: start", 600, 1280),
        ("display: grid; width: 340px", 330, 340),
        ("display: inline-block", 600, 1280),
    ]:
        chat.go(page_with(f'<div style="{layout}"><p>Ticket</p>{{% unbroken_chat %}}</div>'))
        assert least <= chat.page.locator("unbroken-chat").bounding_box()["width"] <= most, layout


@pytest.mark.parametrize("sources", ["'self'", "'nonce-abc123' 'strict-dynamic'"])
def test_a_chat_works_under_a_hosts_strict_policy(open_chat, model, sources):
    policy = f"default-src 'self'; script-src {sources}; style-src 'self'; base-uri 'none'"
    chat = open_chat(page_with("{% unbroken_chat %}", policy=policy))
    chat.ask(model.script([DEMO_TEXT, STOP, DONE]))
    expect(chat.text.locator("math").first).to_be_visible()
    expect(chat.text.locator(".hljs-keyword").first).to_be_visible()


def test_a_chat_whose_conversation_was_deleted_starts_a_new_one(open_chat, alice):
    conversation = alice.snapshot(alice.create())["conversationId"]
    alice.delete(f"/conversations/{conversation}")
    chat = open_chat(f"/host?chat={conversation}")
    expect(chat.trouble).to_contain_text("deleted")
    chat.ask("hello")
    chat.page.reload()
    expect(chat.prompts).to_have_text(["hello"])
    expect(chat.trouble).to_have_count(0)


def test_a_token_in_the_session_works_beside_an_old_cookie(make_site, open_chat, model):
    server = make_site(
        **model.settings, env={"DJANGO_SETTINGS_MODULE": "tests.page.host", "IN_SESSION": "1"}
    ).serve()
    chat = open_chat("/healthz", at=server, user=None)
    chat.page.context.add_cookies([{"name": "csrftoken", "value": "x" * 32, "url": server.url}])
    chat.sign_in("alice").ask("hello")
    open_chat("/healthz", beside=chat).sign_in("alice")  # which replaces the token
    chat.reaches("completed")
    chat.ask("again")
    chat.reaches("completed")
