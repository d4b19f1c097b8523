"""What expires, what stays, and in what batches."""

import io
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import Count
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from sessions_app.models import Conversation, Decision, DeletedUser, Event, Session, UsageRecord
from sessions_app.store import removal, retention, tallies
from tests.support import bulk

from .logs import EVENTFUL, ended, live

pytestmark = pytest.mark.django_db


def prune(*args):
    call_command("prune_sessions", *args, stdout=(out := io.StringIO()))
    connection.check_constraints()
    return out.getvalue()


def counts():
    return [model.objects.count() for model in (Conversation, Session, Event, UsageRecord)]


def test_nothing_expires_by_default(settings):
    ended(EVENTFUL, days_ago=9000)
    assert "nothing expires" in prune()
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 1e12, "KEEP_CONVERSATIONS_DAYS": 1e12}
    prune()
    assert counts() == [1, 1, 10, 1]


def test_only_what_is_old_and_at_rest_goes(settings):
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 7, "KEEP_CONVERSATIONS_DAYS": 30}
    fresh, stale, ancient, continued = (ended(EVENTFUL, days_ago=days) for days in (6, 8, 31, 31))
    follow_up = ended(EVENTFUL, conversation=continued.conversation)
    Decision.objects.create(session=ancient, call_id="c1", approved=True)
    long_ago = timezone.now() - timedelta(days=99)
    waiting = live(phase="waiting", created_at=long_ago)
    Conversation.objects.filter(id=waiting.conversation_id).update(updated_at=long_ago)
    before = counts()
    assert prune("--dry-run") == "Would remove: 1 conversation, 3 logs, 30 events.\n"
    assert counts() == before
    assert prune().endswith("Removed: 1 conversation, 3 logs, 30 events.\n")
    left = Session.objects.annotate(length=Count("events"))
    assert {session: (session.pruned, session.length) for session in left} == {
        fresh: (False, 10),
        stale: (True, 0),
        continued: (True, 0),
        follow_up: (False, 10),
        waiting: (False, 1),
    }
    waiting.refresh_from_db()
    assert (waiting.phase, waiting.conversation.hidden) == ("cancelling", True)
    assert UsageRecord.objects.count() == 5
    assert prune().endswith("Removed: 0 conversations, 0 logs, 0 events.\n")


@pytest.mark.parametrize(("events_days", "conversations_days"), [(3, None), (None, 3), (10, 20), (20, 10)])
def test_batches_are_small_and_leave_every_readable_log_whole(
    settings, monkeypatch, events_days, conversations_days
):
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": events_days, "KEEP_CONVERSATIONS_DAYS": conversations_days}
    monkeypatch.setattr(removal, "EVENTS_AT_ONCE", 80)
    monkeypatch.setattr(removal, "ROWS_AT_ONCE", 12)
    monkeypatch.setattr(retention, "SCANNED_AT_ONCE", 7)
    bulk.fill(120)
    due, total, events = retention.due(), removal.Removed(), Event.objects.count()
    for batch in retention.prune():
        total = total.plus(batch)
        assert batch.events <= 80
        readable = Session.objects.filter(pruned=False, conversation__hidden=False)
        assert all(length == last for length, last in readable.values_list(Count("events"), "last_event_id"))
    assert not Event.objects.filter(session__pruned=True).exists()
    assert total == due
    assert Event.objects.count() == events - total.events < events


def test_a_running_session_does_not_hold_up_the_purge(monkeypatch):
    monkeypatch.setattr(removal, "ROWS_AT_ONCE", 1)
    running, _ = live(), ended(EVENTFUL)
    Conversation.objects.update(hidden=True)
    prune()
    assert list(Session.objects.all()) == [running]


def test_deleting_a_user_hides_all_at_once_and_leaves_the_rest_to_the_purge():
    bulk.fill(300, users=2)
    doomed, other = User.objects.order_by("username")
    shared = ended(EVENTFUL, other).conversation
    sent, running = ended(EVENTFUL, doomed, conversation=shared), live(owner=doomed)
    theirs = list(Conversation.objects.filter(owner=doomed).values_list("id", flat=True))
    UsageRecord.objects.filter(owner=doomed).update(scope="acme")
    used, events = UsageRecord.objects.filter(scope="acme").count(), Event.objects.count()
    kept = Event.objects.exclude(session__conversation__in=theirs).count()
    with CaptureQueriesContext(connection) as queries:
        doomed.delete()
    connection.check_constraints()
    assert (len(queries) < 40, Event.objects.count()) == (True, events)
    hidden = Conversation.objects.filter(id__in=theirs).values_list("hidden", "owner", "guest")
    assert set(hidden) == {(True, None, False)}
    assert Session.objects.get(id=running.id).phase == "cancelling"

    prune()
    assert DeletedUser.objects.exists(), "the running answer will still add a usage record"
    Session.objects.filter(id=running.id).update(ended_at=timezone.now(), free=False)
    prune()
    assert (Event.objects.count(), DeletedUser.objects.count()) == (kept, 0)
    for model in (Conversation, Session, UsageRecord):
        assert set(model.objects.values_list("owner", flat=True)) <= {other.pk, None}
    assert Session.objects.values_list("owner", "guest").get(id=sent.id) == (None, False)
    assert UsageRecord.objects.filter(scope="acme", owner=None, guest=False).count() == used
    while tallies.add():
        pass
    assert sum(value for (_, name, _), value in tallies.totals().items() if name == "ended") == 302


def test_a_deletion_that_is_rolled_back_loses_nothing():
    ended(EVENTFUL, User.objects.create(username="ann"))
    with transaction.atomic():
        User.objects.all().delete()
        assert Conversation.objects.get().hidden
        transaction.set_rollback(True)
    assert counts() == [1, 1, 10, 1]
