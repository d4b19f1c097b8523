"""The admin site on a real server: in Chromium, and on each database."""

import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.callers import new_user
from tests.support.model_server import CALLS, SILENCE, STOP, call

from .logs import SESSIONS, page_of

APP = "/admin/sessions_app/"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser_for, server):
    page, errors = browser_for(server, "admin").new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert not errors


def test_it_follows_a_live_session_and_replays_it(page, alice, model):
    gate = threading.Event()
    session = alice.create(model.script(["**one** ", gate, call("missing"), CALLS], ["two", STOP]))
    page.goto(page_of(session))
    answer = page.locator("unbroken-answer")
    expect(answer.locator("strong")).to_have_text("one")
    expect(answer).to_have_attribute("data-phase", "streaming")
    gate.set()
    expect(answer).to_have_attribute("data-phase", "completed")
    expect(page.locator(".ua-status")).to_contain_text("completed")
    expect(page.locator("#timeline")).to_contain_text("tool missing error")
    expect(page.get_by_role("button", name="Cancel session")).to_have_count(0)
    expect(answer.locator(".ub-text")).to_have_text(["one", "two"])

    page.get_by_role("slider").fill("3")
    expect(answer.locator(".ub-tool")).to_have_attribute("data-status", "running")
    expect(answer.locator(".ub-text")).to_have_text(["one"])
    page.get_by_role("button", name="Play").click()
    expect(answer).to_have_attribute("data-phase", "completed")
    expect(page.get_by_role("slider")).to_have_value("6")


def test_a_viewer_follows_with_or_without_events(browser_for, server, alice, model):
    site, viewer, gate = server.site, new_user(server.site), threading.Event()
    site.manage("create_token", viewer, "--staff")
    session = alice.create(model.script(["one ", gate, "two", STOP]))
    page = browser_for(server, viewer).new_page()
    page.goto(page_of(session))
    expect(page.get_by_role("slider")).to_be_visible()
    expect(page.get_by_role("link", name="Export")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel session")).to_have_count(0)
    assert page.request.get(f"{APP}token/").status == 403

    site.sql(
        "DELETE FROM auth_user_user_permissions"
        f" WHERE user_id = (SELECT id FROM auth_user WHERE username = '{viewer}')"
        " AND permission_id = (SELECT id FROM auth_permission WHERE codename = 'view_event')"
    )
    expect(page.locator("#timeline")).to_contain_text("need the permission")
    gate.set()
    expect(page.locator("unbroken-answer .ub-text")).to_have_text("one two")
    expect(page.locator(".ua-status")).to_contain_text("completed")


def test_cancel_closes_the_models_request(page, alice, model):
    prompt = model.script(["half", SILENCE])
    session = alice.create(prompt)
    alice.until(session, "text_delta")
    page.goto(SESSIONS)
    page.locator("#searchbar").fill(prompt)
    page.keyboard.press("Enter")
    page.wait_for_url("**/*q=prompt*")
    page.get_by_role("link", name=session[:8], exact=True).click()
    page.get_by_role("button", name="Cancel session").click()
    expect(page.locator("unbroken-answer")).to_have_attribute("data-phase", "cancelled")
    assert model.requests[prompt][0].hung_up.wait(30)
    assert alice.answer(session)["text"] == "half"


def test_a_live_page_says_when_the_server_is_away(page, alice, model):
    session = alice.create(model.script(["half", SILENCE]))
    page.goto(page_of(session))
    expect(phase := page.locator(".ua-status .ua-badge")).to_have_text("streaming")
    page.context.set_offline(True)
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    expect(phase).to_be_hidden()
    alice.cancel(session)
    page.context.set_offline(False)
    expect(page.locator(".ua-status")).to_contain_text("It was stopped by alice.")
    expect(page.get_by_text("The server does not answer")).to_be_hidden()


def stored(server, call):
    """Run a function of `logs` on the server's database, and return the id of its session."""
    script = f"from tests.operations.logs import *; print({call}.id)"
    return server.site.manage("shell", "-v0", "-c", script).stdout.split()[-1]


def test_the_player_carries_unknown_events_and_a_damaged_log(page, server):
    session = stored(server, "damaged(INTERRUPTED, lost=4, garbled=10)")
    page.goto(page_of(session))
    expect(page.locator(".ua-player output")).to_contain_text("event 17 of 17")
    for position in range(1, 18):
        page.get_by_role("slider").fill(str(position))
        page.evaluate("new Promise((drawn) => requestAnimationFrame(drawn))")
    expect(page.locator("unbroken-answer")).to_have_attribute("data-phase", "cancelled")
    expect(page.locator("unbroken-answer .ub-text")).to_have_text(["Refunded in full."])


def test_every_column_of_the_list_is_in_view(page, server):
    long = "anthropic/claude-sonnet-with-a-long-name"
    failed = "[(0, Start('large')), (9, events.Error('No.', 'recovery_exhausted', Usage(1234567, 1)))]"
    stored(server, f"ended({failed}, prompt='w' * 90, assistant='{long}', scope='{long}')")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(SESSIONS)
    assert page.locator(".results").evaluate("(list) => list.scrollWidth - list.clientWidth") == 0
    last, filters = (
        page.locator(name).first.bounding_box() for name in (".field-tokens_used", "#changelist-filter")
    )
    assert last["x"] + last["width"] <= filters["x"] and filters["x"] + filters["width"] <= 1280


def test_a_reload_of_a_new_token_makes_no_other(page, server):
    page.goto(f"{APP}token/add/?user=1&name=reloaded")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".ua-secret")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Revoke this token").click()
    expect(page.locator(".ua-badge")).to_have_text("revoked")
    assert server.site.sql("SELECT count(*) FROM sessions_app_token WHERE name = 'reloaded'") == [(1,)]


def test_hostile_text_makes_no_request_at_any_position(page, alice, model, server):
    leak = f"{server.url}/leak"
    hostile = f'![c]({leak}) </script><img src="{leak}"><b hx-get="{leak}" hx-trigger="load">x</b>'
    prompt = hostile + model.script(
        [hostile[:9], 0.05, hostile[9:], call(hostile, {"a": hostile}), CALLS], ["ok", STOP]
    )
    events = alice.finish(session := alice.create(prompt))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{SESSIONS}?q={session}")
    page.goto(page_of(session))
    for position in range(1, len(events) + 1):
        page.get_by_role("slider").fill(str(position))
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        assert page.locator("#content img, #content [hx-get]").count() == 0
    expect(page.locator(".ua-prompt")).to_have_text(prompt)
    assert leak not in requested


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_pages_are_accessible(page, alice, model, scheme):
    alice.finish(session := alice.create(model.script(["one", call("missing"), CALLS], ["two", STOP])))
    page.emulate_media(color_scheme=scheme)
    for url in (page_of(session), f"{APP}usagerecord/"):
        page.goto(url)
        results = Axe().run(page, context=".ua-page")
        assert not results.violations_count, results.generate_report()


def test_every_page_takes_odd_input(shared_server, database, staff_of):
    server = shared_server(database)
    alice, admin = server.client(), staff_of(server)
    alice.finish(session := alice.create("Größe der Äpfel"))
    assert session in admin.get(SESSIONS, params={"q": "äpfel alice", "phase": "completed"}).text
    assert "ready" in admin.get(f"{APP}worker/").text
    names = {
        SESSIONS: "q user model assistant scope phase since until conversation worker"
        " p o model__exact _to_field",
        page_of(session): "events rows",
        page_of(session, "events/"): "after",
        f"{APP}usagerecord/": "period model user assistant scope users",
    }
    for url, parameters in names.items():
        assert admin.get(url).status_code == 200
        for name in parameters.split():
            for value in ("\0'\"%", "9" * 30, "0001-01-01"):
                assert admin.get(url, params={name: value}).status_code < 500, (url, name, value)
