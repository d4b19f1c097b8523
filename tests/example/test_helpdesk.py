"""Each feature of the example, with `kill -9` in its middle and a bystander in the other organisation."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.callers import at_once, refusal
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

CATEGORIES = ["delivery", "billing", "account", "fault", "billing"]  # of the seeded tickets, in turn
BATCH = 60


@pytest.fixture(scope="module")
def desk(open_helpdesk):
    return open_helpdesk(tickets=BATCH)


@pytest.fixture
def bystander(desk):
    """Call it to ask as the other organisation's manager, whose answers must all be whole and their own."""
    sessions = []
    with desk.client("globex-manager") as client:
        yield lambda: sessions.append(client.create("What now?", data={"ticket": desk.tickets("globex")[0]}))
        for session in sessions:
            answer = client.answer(session)
            assert (answer["phase"], answer["text"].count("Globex Audio counts")) == ("completed", 1)
            assert "Acme" not in str(answer)
        for (session,) in desk.sql(
            "SELECT s.id FROM sessions_app_session s JOIN sessions_app_conversation c"
            " ON c.id = s.conversation_id WHERE c.scope = 'acme' ORDER BY s.created_at DESC LIMIT 3"
        ):
            assert client.get(f"/sessions/{session}").status_code == 404


def test_an_answer_goes_on_after_a_kill_for_its_owner_and_a_colleague(desk, browser_for, bystander):
    path = f"/tickets/{desk.tickets('acme')[0]}/"
    colleague = desk.sign_in(browser_for, "acme-colleague", path)
    agent = desk.sign_in(browser_for, "acme-agent", path)
    expect(agent.page.get_by_text("How can I help with this ticket?")).to_be_visible()
    session = agent.ask("What do our articles say?")
    bystander()
    with desk.client("acme-colleague") as client:
        wait_for(lambda: "Late parcels" in client.snapshot(session)["text"])
        desk.server.kill()
        assert desk.sql("SELECT phase FROM sessions_app_session ORDER BY created_at")[0] == ("streaming",)
        desk.server.start()
        colleague.rows.first.dispatch_event("click")
        for chat in (agent, colleague):
            chat.reaches("completed")
            expect(chat.text.last).to_have_text(re.compile(r"^Here is .* 14 days .* prefers\.\s*$", re.S))
        answer = client.answer(session)
        assert (answer["text"].count("Late parcels"), answer["resumptions"]) == (1, 1)
        assert "Globex" not in str(answer)
        message = {"prompt": "Me too", "conversationId": answer["conversationId"]}
        assert refusal(client.post("/sessions", json=message)) == (403, "read_only")
    expect(colleague.box).to_be_hidden()
    agent.ask("And what else?")
    expect(colleague.prompts).to_have_count(2)
    colleague.reaches("completed")


def test_a_large_refund_is_made_once_across_a_kill_in_the_wait_and_one_in_the_call(
    desk, browser_for, bystander
):
    ticket = desk.tickets("acme")[1]
    manager = desk.sign_in(browser_for, "acme-manager", "/approvals/")
    outsider = desk.sign_in(browser_for, "globex-manager", "/approvals/")
    agent = desk.sign_in(browser_for, "acme-agent", f"/tickets/{ticket}/")
    session = agent.ask("Refund 150")
    agent.reaches("waiting")
    expect(agent.page.locator(".ub-waits-for:visible")).to_be_visible()
    expect(agent.button("Approve")).to_be_hidden()
    expect(manager.page.get_by_text("Asked by acme-agent")).to_contain_text("Charged twice")
    bystander()
    desk.server.restart()

    with desk.client("acme-agent") as owner, desk.client("globex-manager") as other:
        call = owner.snapshot(session)["parts"][-1]["toolCallId"]
        assert refusal(owner.decide(session, call)) == (403, "not_approver")
        assert refusal(other.decide(session, call)) == (404, "not_found")
        expect(outsider.page.get_by_text("Nothing waits for your approval.")).to_be_visible()
        assert not desk.refunds(ticket)
        bystander()
        manager.button("Approve").click()
        wait_for(lambda: desk.refunds(ticket))
        desk.server.kill()
        assert not desk.sql(
            "SELECT 1 FROM sessions_app_event WHERE type = 'tool_result' AND data LIKE '%Refunded%'"
        )
        desk.server.start()
        agent.reaches("completed")
        [card] = [part for part in owner.answer(session)["parts"] if part["type"] == "tool"]
    assert (card["status"], card["decidedBy"], desk.refunds(ticket)) == ("ok", "acme-manager", [150])
    expect(agent.page.locator("#refunds")).to_have_text("150.00")


def classify_across_kills(desk, kills, beside=lambda: None):
    tickets = desk.tickets("acme")
    desk.server.kill()  # so that each kill is sure to come in the middle
    at_once(lambda _: desk.manage("classify", "acme"), range(2))
    for kill in range(kills):
        desk.server.start()
        beside()
        wait_for(lambda kill=kill: len(desk.classified()) > len(tickets) * kill // (kills + 1), 120)
        desk.server.kill()
        assert len(desk.classified()) < len(tickets)
    desk.server.start()
    desk.manage("classify", "acme")
    wait_for(lambda: len(desk.classified()) >= len(tickets), 120)
    assert desk.classified() == [(ticket, CATEGORIES[n % 5]) for n, ticket in enumerate(tickets)]
    assert desk.sql("SELECT count(*) FROM sessions_app_session WHERE background") == [(len(tickets),)]


def test_a_batch_is_saved_once_across_a_kill_and_is_in_nobodys_list(desk, bystander):
    with desk.client("acme-manager") as manager:
        classify_across_kills(desk, 1, bystander)
        assert manager.get("/conversations").json()["conversations"] == []
        refused = manager.post("/sessions", json={"prompt": "Hello", "assistant": "triage"})
        assert refusal(refused) == (400, "unknown_assistant")


@pytest.mark.timeout(400)
def test_500_tickets_on_two_workers(open_helpdesk, database):
    desk = open_helpdesk(database, workers=2, tickets=500)
    classify_across_kills(desk, 3)
    desk.close()


def test_each_organisation_has_its_own_key_and_budget_with_a_real_provider(open_helpdesk, model):
    desk = open_helpdesk(**model.settings, API_KEY="key-of-the-site")
    desk.sql("UPDATE desk_organisation SET api_key = 'key-of-acme', monthly_tokens = 1 WHERE slug = 'acme'")
    for slug, key, next_status in [("acme", "key-of-acme", 402), ("globex", "key-of-the-site", 201)]:
        with desk.client(f"{slug}-agent") as client:
            data = {"ticket": desk.tickets(slug)[0]}
            client.finish(client.create(f"Hello from {slug}", data=data))
            assert model.requests[f"Hello from {slug}"][0].headers["Authorization"] == f"Bearer {key}"
            assert client.post("/sessions", json={"prompt": "More", "data": data}).status_code == next_status
    desk.close()


def test_a_wrong_token_is_refused(desk):
    reply = desk.server.client(None).get("/conversations", headers={"Authorization": "Token wrong"})
    assert refusal(reply) == (401, "bad_token")


def test_its_own_tests_pass_and_seeding_again_changes_nothing(desk):
    assert "Ran 6 tests" in desk.manage("test", "desk").stderr
    assert desk.tokens["acme-agent"] in desk.manage("seed").stdout
    assert len(desk.tickets("acme")) == BATCH
