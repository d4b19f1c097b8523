"""Removing what was deleted or has grown old, in transactions short enough not to stall live answers.

Each job is an iterator that does one batch a step. Its caller pauses between steps.
"""

import contextlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, QuerySet, Sum
from django.utils import timezone

from ..conf import config
from ..models import LIVE, UNFINISHED, Conversation, Decision, Event, JournalRecord, Session, UsageRecord
from ..protocol.phases import Phase
from . import db, decisions, limits, tallies

ROWS_AT_ONCE = 100
SCANNED_AT_ONCE = 300
EVENTS_AT_ONCE = 4000  # but a log always goes whole, so that no reader ever finds a gap
LOCK = "unbroken retention"
MOST_DAYS = 365_000  # a date cannot reach back much further


class Removed(NamedTuple):
    conversations: int = 0
    logs: int = 0
    events: int = 0

    def plus(self, other: "Removed") -> "Removed":
        return Removed(*map(sum, zip(self, other, strict=True)))


def _cutoff(days: float | None) -> datetime | None:
    return None if days is None else timezone.now() - timedelta(days=min(days, MOST_DAYS))


def _at_rest() -> QuerySet[Conversation]:
    return Conversation.objects.filter(
        ~Exists(Session.objects.filter(UNFINISHED, conversation=OuterRef("id")))
    )


def _expired_conversations() -> QuerySet[Conversation]:
    cutoff = _cutoff(config().keep_conversations_days)
    if not cutoff:
        return Conversation.objects.none()
    running = Session.objects.filter(LIVE, conversation=OuterRef("id")).exclude(phase=Phase.WAITING)
    return Conversation.objects.filter(~Exists(running), updated_at__lt=cutoff)


def _expired_logs() -> QuerySet[Session]:
    cutoff = _cutoff(config().keep_events_days)
    if not cutoff:
        return Session.objects.none()
    return Session.objects.filter(pruned=False, ended_at__lt=cutoff).exclude(UNFINISHED)


def due() -> Removed:
    """What `prune` would remove now."""
    doomed = ((_expired_conversations() | Conversation.objects.filter(hidden=True)) & _at_rest()).values("id")
    logs = _expired_logs() | Session.objects.filter(pruned=False, conversation__in=doomed)
    sums = logs.aggregate(logs=Count("*"), events=Sum("last_event_id", default=0))
    return Removed(doomed.count(), **sums)


def prune() -> Iterator[Removed]:
    """Apply the retention settings."""
    if config().keep_conversations_days is not None:
        yield from _hide_expired()
    yield from purge_hidden()
    if config().guests:  # each may have left a Django session
        with contextlib.suppress(NotImplementedError):
            import_module(settings.SESSION_ENGINE).SessionStore.clear_expired()
    expired = _expired_logs()
    while batch := _one_batch(expired.order_by("ended_at")):
        with db.transaction(LOCK):
            logs = Session.objects.filter(id__in=batch, pruned=False).update(pruned=True)
            events, _ = Event.objects.filter(session__in=batch).delete()
            JournalRecord.objects.filter(session__in=batch).delete()
        yield Removed(0, logs, events)


def _hide_expired() -> Iterator[Removed]:
    """Hidden first, because a long one takes several batches and nobody may see half of it."""
    expired = _expired_conversations().filter(hidden=False)
    later = everyone = Conversation.objects.order_by("id").values_list("id", flat=True)
    # Window by window, because no index orders all conversations by age and a step must stay short.
    while window := list(later[:SCANNED_AT_ONCE]):
        with db.transaction(LOCK):
            # Locked, because an owner may be writing to one just now.
            due_now = expired.filter(id__in=window).select_for_update(no_key=True, skip_locked=True)
            locked = list(due_now.values_list("id", flat=True))
            Conversation.objects.filter(id__in=locked).update(hidden=True, client_key="")
            for waiting in Session.objects.filter(LIVE, conversation__in=locked).values_list("id", flat=True):
                decisions.cancel(waiting)
        later = everyone.filter(id__gt=window[-1])
        yield Removed()


def purge_hidden() -> Iterator[Removed]:
    """Purge the deleted conversations whose sessions have ended."""
    hidden = _at_rest().filter(hidden=True).order_by("updated_at").values_list("id", flat=True)
    while conversation_ids := list(hidden[:ROWS_AT_ONCE]):
        while batch := _one_batch(Session.objects.filter(conversation__in=conversation_ids)):
            with db.transaction(LOCK):
                sessions = Session.objects.filter(id__in=batch)
                logs = sessions.filter(pruned=False).count()
                events = _delete_sessions(sessions)
            yield Removed(0, logs, events)
        with db.transaction(LOCK):
            conversations = _delete_rows(Conversation.objects.filter(id__in=conversation_ids))
        yield Removed(conversations)


def any_hidden() -> bool:
    return Conversation.objects.filter(hidden=True).exists()


def _one_batch(sessions: QuerySet[Session]) -> list[UUID]:
    batch: list[UUID] = []
    events = 0
    for session_id, length, pruned in sessions.values_list("id", "last_event_id", "pruned")[:ROWS_AT_ONCE]:
        events += 0 if pruned else length or 0
        if batch and events > EVENTS_AT_ONCE:
            break
        batch.append(session_id)
    return batch


def _delete_sessions(sessions: QuerySet[Session]) -> int:
    """Return how many events went with them."""
    events, _ = Event.objects.filter(session__in=sessions).delete()
    JournalRecord.objects.filter(session__in=sessions).delete()
    Decision.objects.filter(session__in=sessions).delete()
    _delete_rows(sessions)
    return events


def _delete_rows(rows: Any) -> int:
    """One statement, for rows whose dependants are gone. `delete` would load each of them first."""
    count: int = rows._raw_delete(rows.db)
    return count


def _lock(rows: QuerySet[Any]) -> Iterable[object]:
    return list(rows.select_for_update().order_by("pk").values_list("pk"))


def forget_user(instance: Any, **_: object) -> None:
    """Receives a user's `pre_delete`, and deletes what they own in the same transaction."""
    owner = instance.pk
    conversations = Conversation.objects.filter(owner=owner)
    sessions = Session.objects.filter(conversation__in=conversations)
    with db.transaction(LOCK), db.transaction(limits.lock_name(owner, "starts")):
        # The bulk goes before any row that a live answer's commit would wait for is locked.
        Event.objects.filter(session__in=sessions).delete()
        # In a commit's order. From here on, none can add an event; its producer is refused and stops.
        _lock(conversations)
        _lock(sessions.filter(LIVE))
        _delete_sessions(sessions)
        _delete_rows(conversations)
        # What they sent in a colleague's conversation is part of that conversation, and stays.
        sent = Session.objects.filter(owner=owner)
        for session_id in sent.filter(LIVE).values_list("id", flat=True):
            decisions.cancel(session_id)
        sent.update(owner=None)
        used = UsageRecord.objects.filter(owner=owner)
        while tallies.add(used):
            pass
        used.delete()
