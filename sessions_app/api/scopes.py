"""What a scope has spent, and giving a scope to conversations that have none."""

from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any, NamedTuple

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db.models import Count, Sum
from django.utils import timezone
from msgspec import UNSET

from ..models import OF_SESSION, Conversation, UsageRecord
from ..store import db
from ..store.access import checked_scope

AT_ONCE = 200


class Spending(NamedTuple):
    sessions: int
    input_tokens: int
    output_tokens: int
    tokens: int
    cost: float


def usage(*, scope: object = None, user: Any = UNSET, since: date | None = None) -> Spending:
    """Of the ended sessions that began `since`, deleted ones too. What is left out is not filtered by."""
    records = UsageRecord.objects.all()
    if scope is not None:
        records = records.filter(scope=checked_scope(scope))
    if user is not UNSET:
        records = records.filter(owner=user and user.pk)
    if since is not None:
        moment = since if isinstance(since, datetime) else datetime.combine(since, time.min)
        naive = settings.USE_TZ and timezone.is_naive(moment)
        records = records.filter(started_at__gte=timezone.make_aware(moment) if naive else moment)
    sessions, sent, written, cost = records.aggregate(
        sessions=Count("phase", filter=OF_SESSION),
        sent=Sum("input_tokens", default=0),
        written=Sum("output_tokens", default=0),
        spent=Sum("cost", default=0),
    ).values()
    return Spending(sessions, sent, written, sent + written, cost)


def assign_scopes(scope_of: Callable[[Conversation], object]) -> int:
    """Give each conversation without a scope, and its usage, the one that `scope_of` returns, if any.

    Returns how many got one. It is safe to run again, and beside running workers.
    """
    assigned = 0
    later = unscoped = (
        Conversation.objects.filter(scope="", hidden=False).select_related("owner").order_by("id")
    )
    while batch := list(later[:AT_ONCE]):
        for conversation in batch:
            if scope := checked_scope(scope_of(conversation)):
                with db.transaction():
                    assigned += unscoped.filter(id=conversation.id).update(scope=scope)
                    UsageRecord.objects.filter(session_id__in=conversation.sessions.values("id")).update(
                        scope=scope
                    )
        later = unscoped.filter(id__gt=batch[-1].id)
    return assigned


ausage = sync_to_async(usage)
aassign_scopes = sync_to_async(assign_scopes)
