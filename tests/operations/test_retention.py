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

from sessions_app.models import Conversation, Decision, Event, Session, UsageRecord
from sessions_app.store import retention, tallies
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
def test_batches_are_small_and_leave_every_log_whole(settings, monkeypatch, events_days, conversations_days):
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": events_days, "KEEP_CONVERSATIONS_DAYS": conversations_days}
    monkeypatch.setattr(retention, "EVENTS_AT_ONCE", 80)
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 12)
    monkeypatch.setattr(retention, "SCANNED_AT_ONCE", 7)
    bulk.fill(120)
    due, total, events = retention.due(), retention.Removed(), Event.objects.count()
    for batch in retention.prune():
        total = total.plus(batch)
        assert batch.events <= 80
        logs = Session.objects.annotate(length=Count("events")).values_list(
            "length", "last_event_id", "pruned"
        )
        assert all(length == (0 if pruned else last) for length, last, pruned in logs)
    assert total == due
    assert Event.objects.count() == events - total.events < events


def test_a_running_session_does_not_hold_up_the_purge(monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 1)
    running, _ = live(), ended(EVENTFUL)
    Conversation.objects.update(hidden=True)
    prune()
    assert list(Session.objects.all()) == [running]


def test_deleting_a_user_takes_few_queries_and_only_their_rows():
    bulk.fill(300, users=2)
    doomed, other = User.objects.order_by("username")
    ended(EVENTFUL, doomed), live(owner=doomed), ended(EVENTFUL)
    kept = Event.objects.exclude(session__owner=doomed).count()
    with CaptureQueriesContext(connection) as queries:
        doomed.delete()
    connection.check_constraints()
    assert len(queries) < 50
    assert Event.objects.count() == kept
    for model in (Conversation, Session, UsageRecord):
        assert set(model.objects.values_list("owner", flat=True)) == {other.pk, None}
    assert sum(value for (_, name, _), value in tallies.totals().items() if name == "ended") == 301


def test_a_deletion_that_is_rolled_back_loses_nothing():
    ended(EVENTFUL, User.objects.create(username="ann"))
    with transaction.atomic():
        User.objects.all().delete()
        assert counts() == [0, 0, 0, 0]
        transaction.set_rollback(True)
    assert counts() == [1, 1, 10, 1]
