"""Assistants on the page: their places, colleagues, approvers and questions."""

import pytest
from playwright.sync_api import expect

from tests.files.samples import uploaded
from tests.page.chat import conversation_url, page_with, unique, until
from tests.page.test_views import feed_of
from tests.support.callers import new_user
from tests.support.client import Client
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, call
from tests.support.site import NO_LIMITS

NAMES = ("helpdesk", "writer", "returns", "nightly")


@pytest.fixture(scope="module")
def server(build_site, model):
    site = build_site(
        **model.settings,
        **NO_LIMITS,
        MODELS={"quick": {"BASE_URL": model.url}, "costly": {"BASE_URL": model.url}},
        ASSISTANTS={name: f"tests.page.desk.{name.title()}" for name in NAMES},
        SCOPE="tests.page.desk.organisation_of",
        PING_SECONDS=1,
        env={"DJANGO_SETTINGS_MODULE": "tests.page.host"},
    )
    yield site.serve()
    site.close()


@pytest.fixture(scope="module")
def signed_in(server):
    with Client(server.url) as client:
        yield client.sign_in("alice")


@pytest.fixture
def ticket(server):
    return new_ticket(server)


def new_ticket(server):
    return server.site.sql(f"INSERT INTO auth_group (name) VALUES ('{unique('Ticket')}') RETURNING id")[0][0]


def page_of(ticket):
    return page_with(f'{{% unbroken_chat assistant="helpdesk" ticket={ticket} %}}')


def test_an_embedded_chat_is_its_assistants_and_lists_only_its_subject(open_chat, server, alice, ticket):
    other = new_ticket(server)
    alice.create("elsewhere", data={"ticket": other})
    alice.create("another assistant's", assistant="writer")
    server.client("bob").create("private to Bob", data={"ticket": ticket})
    alice.post(
        "/sessions",
        json={"prompt": "other scope", "data": {"ticket": ticket}},
        headers={"Cookie": "organisation=globex"},
    )
    chat = open_chat(page_of(ticket))
    expect(chat.page.get_by_role("heading")).to_have_text("How can <b>we</b> help?")
    expect(chat.page.locator(".ub-assistant")).to_have_text("Helpdesk")
    expect(chat.model.locator("option")).to_have_text(["scripted", "quick"])
    chat.model.select_option("quick")
    chat.button("Sum this ticket up").click()
    chat.reaches("completed")
    expect(chat.rows).to_have_text(["Sum this ticket up"])
    chat.box.fill("about this ticket")

    chat.go(page_of(other))
    expect(chat.rows).to_have_text(["elsewhere"])
    expect(chat.box).to_have_value("")
    chat.model.select_option("scripted")
    chat.go(page_of(ticket))
    expect(chat.box).to_have_value("about this ticket")
    expect(chat.prompts).to_have_count(1)
    assert alice.answer(chat.ask("again"))["model"] == "quick"


def test_a_tag_with_wrong_data_says_why_and_a_conversation_brings_its_own(signed_in, alice, ticket):
    url = conversation_url(alice, alice.create(title := unique(), data={"ticket": ticket}))
    for arguments, shown in [
        ("", "lacks &#x27;ticket&#x27;"),
        ("ticket=0", "does not exist"),
        ("assistant='nightly'", "no such assistant"),
        (f"'{url[3:]}'", title),
        (f"conversation_id='{url[3:]}'", title),
    ]:
        assert shown in signed_in.get(page_with(f"{{% unbroken_chat {arguments} %}}")).text
    assert signed_in.get("/chat/list?data=[]").status_code == 400


def test_the_own_page_offers_the_assistants_that_need_no_data(open_chat, alice, ticket):
    alice.finish(alice.create(title := unique(), data={"ticket": ticket}))
    chat = open_chat()
    assistants = chat.page.get_by_role("combobox", name="Assistant")
    expect(assistants.locator("option")).to_have_text(["Writer", "Returns"])
    expect(chat.page.get_by_role("heading", level=2)).to_have_text("What shall we write?")
    assert alice.answer(chat.ask("hello"))["assistant"] == "writer"
    expect(assistants).to_be_hidden()
    chat.rows.get_by_text(title).click()
    expect(chat.page.locator(".ub-assistant:visible")).to_have_text("Helpdesk")
    assert alice.answer(chat.ask("go on"))["assistant"] == "helpdesk"

    chat.page.context.add_cookies([{"name": "organisation", "value": "globex", "url": str(alice.base_url)}])
    expect(chat.rows.get_by_text(title)).to_have_count(0)


def test_a_colleague_reads_along_and_cannot_act(open_chat, alice, model, ticket):
    bob = open_chat(page_of(ticket), user="bob")
    first = alice.create(
        title := model.script([call("close"), CALLS, DONE], ["Done.", STOP, DONE]), data={"ticket": ticket}
    )
    bob.rows.get_by_text(title).click()
    expect(bob.answer.get_by_text("Waiting for alice.")).to_be_visible()
    expect(bob.page.get_by_text("This chat belongs to alice.")).to_be_visible()
    alice.decide(first, alice.until(first, "tool_approval")[-1]["toolCallId"])
    expect(bob.answer).to_contain_text("Approved by alice")
    alice.finish(first)
    notes = uploaded(alice, "notes.txt", b"words")
    second = alice.follow_up(first, model.script(["Half", SILENCE]), files=[notes])
    expect(bob.text).to_have_text("Half")
    with bob.page.expect_download():
        bob.page.get_by_role("link", name="notes.txt").click()
    expect(bob.page.locator(".ub-sender")).to_have_text(["alice", "alice"])
    bob.page.locator(".ub-scroll").press("Escape")
    expect(bob.box).to_be_hidden()
    alice.cancel(second)
    expect(bob.notice("cancelled")).to_have_text("Stopped by alice.", use_inner_text=True)
    bob.page.locator(".ub-row").get_by_role("button").click()
    for name in ("Stop", "Approve", "Edit", "Regenerate", "Continue", "Rename", "Delete", "Good answer"):
        expect(bob.button(name)).to_have_count(0)

    alice.patch(f"/conversations/{alice.snapshot(first)['conversationId']}", json={"title": "private now"})
    expect(bob.prompts).to_have_count(0)
    expect(bob.rows).to_have_count(0)


def test_the_feed_tells_only_of_the_scope_and_of_what_may_be_read(server, alice, ticket):
    bob = server.client("bob")

    def start(client, prompt, assistant="helpdesk", **headers):
        asked = {"prompt": prompt, "assistant": assistant, "data": {"ticket": ticket}}
        return client.post("/sessions", json=asked, headers=headers).json()["conversationId"]

    with feed_of(alice) as changes:
        hidden = {
            start(bob, "private"),
            start(alice, "sealed"),
            start(alice, "hi", "writer", Cookie="organisation=globex"),
        }
        heard = set(next(changes) or ())
        own = start(alice, "hi", "writer")
        while own not in heard:
            alice.patch(f"/conversations/{own}", json={"title": unique()})
            heard.update(next(changes) or ())
    assert not heard & hidden
    assert {alice.get("/chat/feed", params={"also": each}).status_code for each in hidden} == {404}


def test_an_approver_decides_from_the_list_and_the_asker_sees_who(open_chat, model, ticket):
    chat = open_chat(page_of(ticket))
    manager = open_chat(page_with("{% unbroken_approvals %}"), user="admin")
    expect(manager.page.get_by_text("Nothing waits")).to_be_visible()
    calls = [
        call("refund", {"amount": 100 + n, "note": "Dear Ann,\nsorry."}, f"call_{n}", n) for n in range(2)
    ]
    chat.ask(model.script([*calls, CALLS, DONE], ["After.", STOP, DONE]))
    expect(chat.page.locator(".ub-waits-for:visible")).to_have_text(
        ["Waiting for someone with the permission “Can change group”."] * 2
    )
    expect(chat.button("Approve")).to_have_count(0)
    chat.send("Any news?")  # it queues, where it would stop an answer that waits for Alice herself
    expect(chat.button("Take back")).to_be_visible()

    items = manager.page.get_by_role("listitem")
    expect(items).to_have_count(2)
    assert "Dear Ann,\nsorry." in items.first.inner_text()
    assert "Asked by alice" in items.first.inner_text() and "Ticket" not in items.first.inner_text()
    before = manager.button("Deny").last.bounding_box()
    manager.button("Approve").first.dblclick()
    expect(items.first.get_by_role("status")).to_have_text("Approved", use_inner_text=True)
    assert manager.button("Deny").last.bounding_box() == before
    manager.button("Deny").last.click()
    expect(chat.page.locator(".ub-decided-by")).to_have_text(["Approved by admin", "Denied by admin"])
    expect(chat.text).to_have_text("Hello.")


def test_a_question_gets_a_form_from_its_schema(open_chat, server):
    chat = open_chat(user=new_user(server.site))
    chat.page.get_by_role("combobox", name="Assistant").select_option("returns")
    chat.ask("I want to return this")
    field = chat.page.get_by_label
    expect(chat.page.locator(".ub-question")).to_have_text("Describe the <i>parcel</i>.")
    for name, text in {"Address": " 東京 ", "Weight": "1.5", "Labels": "[1]"}.items():
        field(name).fill(text)
    for name in ("No", "fast"):
        chat.page.get_by_role("radio", name=name, exact=True).check()
    chat.page.reload()
    chat.button("Answer").click()
    expect(chat.trouble).to_contain_text("does not fit the question. labels.0")
    field("Labels").fill('["a"]')
    chat.button("Answer").click()
    chat.reaches("completed")
    expect(chat.text).to_contain_text("weight=1.5, count=1, fragile=False, speed=")
    expect(chat.text).to_contain_text("note=None")
    expect(chat.answer.locator(".ub-value:visible")).to_contain_text("東京")
    expect(chat.answer).to_contain_text("Answered by user")

    chat.ask("and this")
    until(chat, chat.button("Answer").is_enabled)
    chat.button("Stop").click()
    expect(chat.answer.get_by_text("Nobody answered")).to_be_visible()
