"""Messages that wait their turn, and background work."""

import asyncio

import pytest
from django.contrib.auth.models import AnonymousUser

from sessions_app import api
from sessions_app.models import Session
from sessions_app.store import access
from sessions_app.testing import fake_model, run_sessions
from tests.runs.support import ask, reply_to


def phases(*sessions):
    return [session.snapshot()["phase"] for session in sessions]


def test_queued_messages_follow_in_order_and_one_taken_back_is_never_sent(install, user):
    install()
    with fake_model("One.", "Three.") as model:
        first = api.start("one", user=user)
        later = {"user": user, "conversation_id": first.conversation_id}
        with pytest.raises(api.Refusal, match="still answering"):
            api.start("refused", **later)
        second, third = [api.start(prompt, when_busy="queue", **later) for prompt in ("two", "three")]
        assert phases(first, second, third) == ["streaming", "queued", "queued"]
        second.cancel()
        run_sessions()
    assert phases(first, second, third) == ["completed", "cancelled", "completed"]
    assert second.snapshot()["takenBack"]
    assert [turn.prompt for turn in model.requests[1].turns] == ["one", "three"]


def test_a_queued_message_waits_behind_a_question_and_an_interrupt_does_not(install, user):
    async def asking(run):
        await run.say(await run.ask("What?") if run.prompt == "ask" else run.prompt)

    install(asking)
    first = ask(user, "ask")
    later = {"conversation_id": first.conversation_id}
    second = ask(user, "ask", when_busy="queue", **later)
    assert phases(first, second) == ["waiting", "queued"]
    reply_to(first, "This.")
    assert phases(first, second) == ["completed", "waiting"]
    third = ask(user, "now", when_busy="interrupt", **later)
    assert phases(second, third) == ["cancelled", "completed"]


def test_a_refused_message_stops_nothing(install, user):
    async def asking(run):
        await run.ask("What?")

    install(asking, MAX_STARTS_PER_MINUTE=1)
    first = ask(user)
    with pytest.raises(api.Refusal) as refusal:
        api.start("more", user=user, conversation_id=first.conversation_id, when_busy="interrupt")
    assert (refusal.value.status, phases(first), Session.objects.count()) == (429, ["waiting"], 1)


def test_background_work_is_outside_the_limits_and_lists_and_behind_people(install, user):
    running, most, order = set(), [], []

    async def work(run):
        order.append(run.prompt)
        if run.background:
            running.add(run.session_id)
            most.append(len(running))
            await asyncio.sleep(0.1)
            running.remove(run.session_id)

    install(work, MAX_BACKGROUND=3, MAX_ACTIVE_PER_USER=1, MAX_STARTS_PER_MINUTE=1)
    batch = [api.start(f"ticket {number}", user=user, background=True) for number in range(12)]
    assert set(phases(*batch)) == {"queued"}
    person = ask(user, "a person")
    assert set(phases(person, *batch)) == {"completed"}
    assert (max(most), order[0]) == (3, "a person")
    assert [each.id for each in access.listed(access.Caller(user)).candidates] == [person.conversation_id]


@pytest.mark.parametrize("options", [{"background": True}, {"scope": "acme"}, {}])
def test_the_sites_own_work_never_becomes_a_guests(install, db, options):
    install(*([] if options else [type("Desk", (api.Assistant,), {})]), GUESTS=True)
    session = api.start("classify", user=None, **options)
    assert api.get(session.id, user=None) == session
    with pytest.raises(api.Refusal, match="no such session"):
        api.get(session.id, user=AnonymousUser(), scope=options.get("scope"))


def test_conversations_from_before_scopes_get_theirs_in_one_step(install, user, django_user_model):
    install()
    with fake_model("One.", "Two."):
        own, homeless = ask(user), ask(django_user_model.objects.create(username="bob"))
    assert api.assign_scopes(lambda conversation: "acme" if conversation.owner == user else None) == 1
    assert api.get(own.id, user=user, scope="acme").snapshot()["text"] == "One."
    assert (api.usage(scope="acme").sessions, homeless.snapshot()["text"]) == (1, "Two.")
    with pytest.raises(api.Refusal, match="no such session"):
        api.get(own.id, user=user, scope="globex")
