"""The sign-in, password and error pages in Chromium."""

import gettext
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.callers import new_user
from tests.support.client import Client
from tests.support.seed import PASSWORD
from tests.support.site import ROOT

NEW_PASSWORD = "另一个 password"


def submit(page, button, **fields):
    for name, value in fields.items():
        page.fill(f"input[name={name}]", value)
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def test_sign_in_change_the_password_and_sign_out(server, browser_for):
    user, page = new_user(server.site), browser_for(server, None).new_page()
    elsewhere = Client(server.url).sign_in(user)
    page.goto("/accounts/password/")
    submit(page, "Sign in", username=user, password="wrong")
    expect(page.get_by_role("alert")).to_contain_text("correct username and password")
    submit(page, "Sign in", password=PASSWORD)
    new = {"new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD}
    submit(page, "Save password", old_password="wrong", **new)
    expect(page.locator(".errorlist")).to_contain_text("old password")
    submit(page, "Save password", old_password=PASSWORD, **new)
    expect(page.get_by_role("heading")).to_have_text("Your password is saved")
    assert (page.request.get("/conversations").status, elsewhere.get("/conversations").status_code) == (
        200,
        401,
    )


def test_signing_out_takes_a_post(server):
    bob = Client(server.url).sign_in("bob")
    assert bob.get("/accounts/logout/").status_code == 405
    assert bob.post("/accounts/logout/").headers["Location"] == "/accounts/login/"
    assert bob.get("/conversations").status_code == 401


def test_a_sign_in_never_leads_to_another_site(server):
    client = Client(server.url)
    assert "script-src 'self';" in client.get("/accounts/login/").headers["Content-Security-Policy"]
    form = {"username": "bob", "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    assert client.post("/accounts/login/?next=//localhost:1/", data=form).headers["Location"] == "/"


def test_whoever_came_by_a_link_chooses_a_password_without_an_old_one(server, browser_for):
    user, page = new_user(server.site), browser_for(server, None).new_page()
    server.site.sql(f"UPDATE auth_user SET password = '!' WHERE username = '{user}'")
    page.goto(server.site.manage("sign_in_link", user).stdout.strip())
    assert (page.url, page.evaluate("document.referrer")) == (f"{server.url}/", "")
    page.goto("/admin/password_change/")
    submit(page, "Save password", new_password1=NEW_PASSWORD, new_password2=NEW_PASSWORD)
    page.goto("/accounts/login/?next=/accounts/password/")
    submit(page, "Sign in", username=user, password=NEW_PASSWORD)
    expect(page.get_by_label("Old password")).to_be_visible()


def test_the_language_can_be_switched(server, browser_for):
    page = browser_for(server, None).new_page()
    page.goto("/accounts/login/?next=/admin/")
    submit(page, "简体中文")
    expect(page.get_by_role("heading")).to_have_text("登录")
    assert page.url.endswith("?next=/admin/")
    assert page.goto("/nothing").status == 404
    expect(page.get_by_role("heading")).to_have_text("页面不存在")


def test_every_phrase_is_in_the_compiled_catalogue():
    accounts = ROOT / "config/accounts"
    chinese = gettext.translation("django", accounts / "locale", ["zh_Hans"])
    templates = "".join(path.read_text() for path in accounts.rglob("*.html"))
    phrases = [phrase for _, phrase in re.findall(r"""(?:_\(|translate )(["'])(.+?)\1""", templates)]
    assert len(phrases) > 20
    assert [phrase for phrase in phrases if chinese.gettext(phrase) == phrase] == []


def test_the_error_pages_say_what_to_do(server):
    client = Client(server.url)
    assert "DJANGO_ALLOWED_HOSTS" in client.get("/accounts/login/", headers={"Host": "other"}).text
    assert "This form has expired" in client.post("/accounts/login/").text


@pytest.mark.parametrize(("scheme", "width", "locale"), [("light", 1280, "en"), ("dark", 360, "zh-CN")])
def test_the_pages_are_accessible_and_keep_to_their_policy(server, browser_for, scheme, width, locale):
    options = {"color_scheme": scheme, "locale": locale, "viewport": {"width": width, "height": 720}}
    page, complaints = browser_for(server, "bob", **options).new_page(), []
    page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
    page.on(
        "response", lambda reply: "/static/" in reply.url and reply.status > 399 and complaints.append(reply)
    )
    for path, fields in [
        ("/accounts/login/", {"username": "nobody", "password": "wrong"}),
        ("/accounts/password/", dict.fromkeys(["old_password", "new_password1", "new_password2"], "1")),
        ("/accounts/link/used", {}),
    ]:
        page.goto(path)
        if fields:
            submit(page, page.inner_text("main button"), **fields)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert complaints == []
        # Axe would fetch the stylesheets, which the policy forbids.
        found = Axe().run(page, options={"preload": False})
        assert found.violations_count == 0, found.generate_report()
