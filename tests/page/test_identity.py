"""A page is for one user, and every tab hears when that ends."""

import re

import pytest
from playwright.sync_api import expect

from tests.page.chat import conversation_url, unique, until
from tests.support.callers import new_user
from tests.support.client import Client


def with_history(chat):
    chat.ask(said := unique("secret"))
    chat.reaches("completed")
    chat.box.fill(draft := unique("draft"))
    until(chat, lambda: chat.holds("/feed"))
    return said, draft


def remembered(chat):
    return chat.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def end_sign_in(server, chat):
    [key] = [each["value"] for each in chat.page.context.cookies() if each["name"] == "sessionid"]
    server.site.sql(f"DELETE FROM django_session WHERE session_key = '{key}'")


@pytest.mark.parametrize("where", ["/", "/admin/"])
def test_signing_out_clears_every_tab_which_then_follows_the_next_user(open_chat, where):
    chat = open_chat(user="admin")
    said, draft = with_history(chat)
    embedded = open_chat(f"/host?chat&answer={chat.answer.get_attribute('data-session')}", beside=chat)
    expect(embedded.text).to_have_text("Hello.")
    leaving = open_chat(where, beside=chat)
    if where == "/":
        leaving.button("admin").click()
    leaving.button("Sign out" if where == "/" else "Log out").click()
    for tab in (chat, embedded):
        expect(tab.trouble.last).to_contain_text("You are signed out.")
        expect(tab.page.locator(".ub-text")).to_have_count(0)
        expect(tab.box).to_have_value("")
        assert said not in tab.page.locator("body").inner_html() + tab.page.title()
    until(chat, lambda: draft not in remembered(chat))

    leaving.sign_in("bob")
    expect(chat.button("bob")).to_be_visible()
    expect(chat.trouble).to_have_count(0)
    expect(embedded.trouble.last).to_contain_text("another account")
    expect(embedded.button("Reload").last).to_be_visible()


def test_a_request_from_a_page_for_someone_else_changes_nothing(server):
    name = new_user(server.site)
    with Client(server.url) as user, Client(server.url) as guest:
        user.sign_in(name)
        for client, meant, code in [
            (user, "user%201", "other_caller"),
            (user, "guest", "other_caller"),
            (guest, "user%201", "unauthenticated"),
        ]:
            headers = {"Unbroken-For": meant}
            replies = [client.get(path, headers=headers) for path in ("/chat/list", "/chat/feed")]
            replies.append(client.post("/sessions", json={"prompt": "hi"}, headers=headers))
            assert {(each.status_code, each.json()["code"]) for each in replies} == {(401, code)}
            assert client.get("/conversations").json()["conversations"] == []


def test_a_send_after_the_sign_in_ended_is_not_a_guests_and_its_draft_is_kept(open_chat, server, model):
    chat = open_chat(user="bob")
    said, _ = with_history(chat)
    held = chat.hold("**/sessions")
    chat.send(prompt := model.script([]))
    end_sign_in(server, chat)
    until(chat, lambda: held)[0].continue_()
    expect(chat.trouble).to_contain_text("You are signed out. Your draft is kept")
    expect(chat.box).to_have_value(prompt)
    expect(chat.prompts).to_have_count(0)
    chat.trouble.get_by_role("link", name="Sign in").click()
    chat.sign_in("bob", url=None)
    expect(chat.prompts).to_have_text([said])
    expect(chat.box).to_have_value(prompt)
    assert not model.requests[prompt]


def test_an_older_tab_sends_changes_language_and_signs_out(open_chat):
    chat = open_chat(user="bob")

    def outdate_the_token():  # as each sign-in does
        chat.page.context.add_cookies(
            [
                {
                    "name": "csrftoken",
                    "value": unique("x" * 23)[::-1].replace(" ", "y"),
                    "url": chat.page.url.split("/c/")[0],
                }
            ]
        )

    outdate_the_token()
    _, draft = with_history(chat)
    outdate_the_token()
    chat.button("bob").click()
    chat.page.get_by_label("Language").select_option("zh-hans")
    expect(chat.page.locator("html")).to_have_attribute("lang", "zh-hans")
    expect(chat.box).to_have_value(draft)

    chat.page.route("**/chat/caller", lambda route: route.abort())
    chat.button("bob").click()
    chat.button("退出登录").click()
    expect(chat.trouble).to_be_visible()
    assert draft in remembered(chat)
    chat.page.unroute("**/chat/caller")
    outdate_the_token()
    chat.button("bob").click()
    chat.button("退出登录").click()
    chat.page.wait_for_url("**/login/")
    assert draft not in remembered(chat)


def test_a_guests_own_chats_and_draft_come_along(open_chat, server):
    stranger = server.client(None)
    stranger.finish(theirs := stranger.create())
    chat = open_chat(conversation_url(stranger, theirs), guest=True)
    chat.ask("written under a link")
    chat.reaches("completed")
    said, draft = with_history(chat.go("/"))
    tab = open_chat(chat.page.url, beside=chat)

    chat.button("Guest").click()
    chat.page.get_by_role("link", name="Sign in").click()
    chat.sign_in(name := new_user(server.site), url=None)
    for each in (chat, tab):
        expect(each.button(name)).to_be_visible()
        expect(each.rows).to_have_text([said])
        expect(each.prompts).to_have_text([said])
        expect(each.box).to_have_value(draft)
    assert stranger.get(chat.page.url).status_code == 404
    assert stranger.snapshot(theirs)["phase"] == "completed"
    chat.ask("and now as myself")
    chat.reaches("completed")


def test_a_limit_is_explained_with_its_owner_its_end_and_to_a_guest_with_sign_in(open_chat, make_site):
    limited = make_site(GUESTS=True, MAX_STARTS_PER_MINUTE=2).serve()

    def refusal_after(count, **options):
        chat = open_chat(at=limited, **options)
        for number in range(count + 1):
            chat.box.fill(f"hello {number}")
            chat.box.press("Enter")
            expect(chat.page.locator("[data-phase=completed]")).to_have_count(min(number + 1, count))
        expect(chat.box).to_have_value(f"hello {count}")
        return " ".join(chat.trouble.inner_text().split())

    too_fast = r"You have sent too many messages in a minute\. The limit ends in \d+ s\."
    assert re.fullmatch(too_fast, refusal_after(2))
    assert re.fullmatch(rf"{too_fast} Sign in for a higher limit\. Sign in", refusal_after(1, user=None))
    limited.client(None).create()
    shared = refusal_after(0, user=None, locale="zh-CN")
    assert re.fullmatch(r"一分钟内发送的消息太多。.*\d+ 秒.*同一网络下的访客共用此限额.* 登录", shared)


def test_the_first_admin_is_led_to_a_password_and_to_adding_users(open_chat, server):
    name = new_user(server.site)
    server.site.sql(
        f"UPDATE auth_user SET password = '!', is_staff = 1, is_superuser = 1 WHERE username = '{name}'"
    )
    link = server.site.manage("sign_in_link", name).stdout.split("/accounts/")[1].split()[0]
    chat = open_chat(f"/accounts/{link}", guest=True)
    for text, url in [
        ("Set a password", "/accounts/password/"),
        ("Add a user", "/admin/auth/user/add/"),
        ("Admin site", "/admin/"),
    ]:
        expect(chat.page.get_by_role("link", name=text)).to_have_attribute("href", url)
    chat.button(name).click()
    chat.button("Sign out").click()
    dialog = chat.page.get_by_role("dialog")
    expect(dialog).to_contain_text("You have not set a password")
    dialog.get_by_role("button", name="Sign out").click()
    chat.page.wait_for_url("**/login/")
    assert "/admin/" not in open_chat().page.content()
