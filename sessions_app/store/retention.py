"""Removing what was deleted or has grown old, in transactions short enough not to stall live answers.

Each job is an iterator that does one batch a step. Its caller pauses between steps.
"""

import contextlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib import import_module

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, QuerySet, Sum
from django.utils import timezone

from ..conf import config
from ..models import LIVE, UNFINISHED, Conversation, DeletedUser, SearchEntry, Session
from ..protocol.phases import Phase
from . import db, decisions, deleted_users, files, guests, removal, word_index
from .removal import LOCK, Removed

SCANNED_AT_ONCE = 300
MOST_DAYS = 365_000  # a date cannot reach back much further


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
    yield from (Removed() for _ in files.release_orphans())
    yield from purge()
    if config().guests:  # each may have left a Django session
        with contextlib.suppress(NotImplementedError):
            import_module(settings.SESSION_ENGINE).SessionStore.clear_expired()
    yield from removal.prune_logs(_expired_logs().order_by("ended_at"))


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


def purge() -> Iterator[Removed]:
    """Remove deleted conversations whose sessions have ended, and what names deleted users or past guests."""
    hidden = _at_rest().filter(hidden=True).order_by("updated_at").values_list("id", flat=True)
    while conversation_ids := list(hidden[: removal.ROWS_AT_ONCE]):
        yield from removal.delete_sessions(Session.objects.filter(conversation__in=conversation_ids))
        yield from (Removed() for _ in files.release(conversation_ids))
        while word_index.remove_some(SearchEntry.objects.filter(conversation__in=conversation_ids)):
            yield Removed()
        with db.transaction(LOCK):
            conversations = removal.delete_rows(Conversation.objects.filter(id__in=conversation_ids))
        yield Removed(conversations)
    yield from deleted_users.anonymise()
    yield from (Removed() for _ in guests.erase_marks())
    yield from (Removed() for _ in files.remove_expired())


def any_to_purge() -> bool:
    return Conversation.objects.filter(hidden=True).exists() or DeletedUser.objects.exists()
