"""The Python interface, on a database file with real commits, beside a worker on another thread."""

import asyncio
import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import SynchronousOnlyOperation
from django.db import transaction
from django.db.transaction import TransactionManagementError

from sessions_app import api
from sessions_app.models import Conversation, Event, Session, Worker
from sessions_app.runtime import worker
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def models(settings, model):
    settings.UNBROKEN = {**model.settings, "MODELS": {"demo": {}}}


@pytest.fixture
def serving(user, monkeypatch):
    """A worker that never polls, so that each test also shows that a commit wakes it."""
    monkeypatch.setattr(worker, "_workers", {})
    for poll in ("IDLE_POLL_SECONDS", "BUSY_POLL_SECONDS"):
        monkeypatch.setattr(f"sessions_app.runtime.attempts.{poll}", 3600)
    stop = threading.Event()

    async def serve():
        await worker.current().lease.registered.wait()
        await asyncio.to_thread(stop.wait)
        await worker.current().shut_down(0)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    wait_for(Worker.objects.exists)
    yield
    stop.set()
    thread.join()


def until(session, event_type):
    return next(record for record in session.follow(timeout=60) if record.type == event_type)


def refusal(act, *args, **options):
    with pytest.raises(api.Refusal) as caught:
        act(*args, **options)
    return caught.value.code


def test_follow_is_live_resumes_and_leaves_the_orm_usable(serving, user, model):
    gate = threading.Event()
    session = api.start(model.script(["One", gate, " two", STOP, DONE]), user=user)
    records = []
    for record in session.follow(timeout=60):
        records.append(record)
        assert Event.objects.filter(session=session.id, number=record.id).exists()
        if record.event == api.TextDelta("One"):
            gate.set()
    assert [record.type for record in records] == ["start", "text_delta", "text_delta", "done"]
    assert list(session.follow(2)) == records[2:]
    assert list(session.follow(4)) == []
    assert refusal(list, session.follow(5)) == "cursor_ahead"
    assert refusal(list, session.follow(-1)) == "bad_cursor"
    assert session.result()["text"] == "One two"
    assert session.result().keys() == api.Snapshot.__annotations__.keys()


async def test_the_async_twins(serving, user, model):
    session = await api.astart(model.script(["Well", SILENCE]), user=user)
    assert await api.aget(str(session.id), user=user) == session
    async for record in session.afollow(timeout=60):
        if record.type == "text_delta":
            assert await session.acancel() is api.Phase.CANCELLING
    assert record.type == "cancelled"

    second = await api.astart("approve", user=user, conversation_id=session.conversation_id, model="demo")
    async for record in second.afollow(timeout=60):
        if record.type == "tool_approval":
            await second.adecide(record.event.tool_call_id, approved=False, reason="No.")
            break
    answer = await second.aresult(timeout=60)
    assert (answer["parentId"], answer["parts"][1]["status"]) == (str(session.id), "denied")


async def test_without_a_server_nothing_runs_and_no_worker_starts(user):
    before = worker.running()
    session = await api.astart("hello", user=user)
    with pytest.raises(TimeoutError):
        await session.aresult(timeout=0.2)
    with pytest.raises(TimeoutError):
        await sync_to_async(session.result)(timeout=0.2)
    with pytest.raises(SynchronousOnlyOperation, match="afollow"):
        next(session.follow())
    assert (await session.asnapshot())["lastEventId"] == "1"
    assert (worker.running(), await Worker.objects.acount()) == (before, 0)


def test_a_rollback_leaves_nothing_and_a_commit_runs(serving, user, model):
    undone, kept = model.script(["No"]), model.script(["Yes", STOP, DONE])
    with transaction.atomic():
        api.start(undone, user=user)
        transaction.set_rollback(True)
    with transaction.atomic():
        session = api.start(kept, user=user)
        assert session.snapshot()["phase"] == "streaming"
        for waiting in (session.result, lambda: next(session.follow())):
            with pytest.raises(TransactionManagementError, match="after the commit"):
                waiting()
    assert session.result(timeout=60)["text"] == "Yes"
    assert (model.requests[undone], Conversation.objects.count(), Session.objects.count()) == ([], 1, 1)
    with transaction.atomic():
        assert [record.type for record in session.follow(1)] == ["text_delta", "done"]


def test_a_follow_up_waits_for_its_predecessor_only_outside_a_transaction(serving, user):
    first = api.start("approve", user=user, model="demo")
    follow_up = {"user": user, "conversation_id": first.conversation_id}
    call = until(first, "tool_approval").event
    assert refusal(first.decide, call.tool_call_id, approved="false") == "bad_request"
    with transaction.atomic():
        assert refusal(api.start, "in a transaction", **follow_up) == "busy"
    assert first.snapshot()["phase"] == "waiting"
    assert api.start("outside", model="scripted", **follow_up).result(timeout=60)["text"] == "Hello."
    assert first.snapshot()["phase"] == "cancelled"


def test_a_follower_hears_that_its_session_was_deleted(user, monkeypatch):
    monkeypatch.setattr("sessions_app.runtime.follow.LOOK_FOR_DELETED_SECONDS", 0)
    records = api.start("hello", user=user).follow(timeout=60)
    next(records)
    Conversation.objects.all().delete()
    assert refusal(next, records) == "not_found"


def test_only_the_owner_gets_a_session(user, django_user_model, settings):
    session, guests = api.start("mine", user=user), api.start("nobody's", user=None)
    stranger = django_user_model.objects.create(username="bob")
    assert refusal(api.get, session.id, user=stranger) == "not_found"
    assert refusal(api.get, session.id, user=None) == "not_found"
    assert refusal(api.get, "not an id", user=user) == "not_found"
    assert refusal(api.start, "x", user=stranger, conversation_id=session.conversation_id) == "not_found"
    assert refusal(api.get, guests.id, user=AnonymousUser()) == "unauthenticated"
    settings.UNBROKEN = {"GUESTS": True}
    assert api.get(guests.id, user=AnonymousUser()) == guests
    for nobody in (django_user_model(username="unsaved"), django_user_model(pk=user.pk, is_active=False)):
        assert refusal(api.start, "x", user=nobody) == "unauthenticated"
    with pytest.raises(TypeError, match="not int"):
        api.start("x", user=user.pk)


def test_bad_input_and_limits_are_refused(user, settings):
    settings.UNBROKEN = {"MAX_ACTIVE_PER_USER": 1, "MAX_BODY_BYTES": 100}
    assert refusal(api.start, " ", user=user) == refusal(api.start, None, user=user) == "prompt_required"
    assert refusal(api.start, "多" * 34, user=user) == "too_large"
    assert refusal(api.start, "x", user=user, model="other") == "unknown_model"
    session = api.start("x", user=user, idempotency_key="order 1")
    assert api.start("x", user=user, idempotency_key="order 1") == session
    assert refusal(api.start, "y", user=user, idempotency_key="order 1") == "idempotency_mismatch"
    assert refusal(api.start, "x", user=user, conversation_id=session.conversation_id) == "busy"
    assert refusal(api.start, "x", user=user) == "too_many_active"
