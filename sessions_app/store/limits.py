"""Each caller's limits, counted in the database so that they hold across workers. Guests share one set."""

import math
from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, Q, Sum
from django.utils import timezone

from ..conf import config
from ..errors import Refusal
from ..models import LIVE, OpenStream, Session, UsageRecord
from ..protocol.phases import Phase
from . import db, sql
from .access import OwnerId
from .intake import NewSession

RETRY_SECONDS = 2  # where nobody can say when there will be room


def lock_name(owner_id: OwnerId, limit: str) -> str:
    return f"unbroken {limit} {owner_id}"


def _reached(owner_id: OwnerId, code: str, message: str, wait: int = RETRY_SECONDS) -> Refusal:
    shared = " All guests share this limit; sign in to have your own." if owner_id is None else ""
    return Refusal(429, code, message + shared, retry_after=wait)


def check_start(new: NewSession, replaced: Collection[UUID]) -> None:
    """Call this under the caller's lock, in the transaction that stores the session and stops `replaced`."""
    limits, now, owner_id = config(), timezone.now(), new.ask.caller.owner_id
    if owner_id is None and not new.guest:  # the site's own work
        return
    if not new.ask.background and (limits.max_active_per_user or limits.max_starts_per_minute):
        _check_sessions(owner_id, now, replaced)
    budgets = [limits.max_tokens_per_day, limits.max_guest_tokens_per_day if owner_id is None else 0]
    if budget := min(filter(None, budgets), default=0):
        _check_tokens(owner_id, budget, now)


def _of(owner_id: OwnerId) -> Q:
    return Q(owner=owner_id, guest=owner_id is None)


def _check_sessions(owner_id: OwnerId, now: datetime, replaced: Collection[UUID]) -> None:
    own = Session.objects.filter(LIVE, _of(owner_id), background=False)
    live = list(own.values_list("id", "phase", "created_at"))
    most_active, most_starts = config().max_active_per_user, config().max_starts_per_minute
    if (
        most_active
        and sum(phase != Phase.WAITING and key not in replaced for key, phase, _ in live) >= most_active
    ):
        message = f"You have too many answers running (the limit is {most_active}). Wait for one, or stop it."
        raise _reached(owner_id, "too_many_active", message)
    if not most_starts:
        return
    since = now - timedelta(minutes=1)
    # Usage records, because deleting a conversation must not reset the count.
    ended = UsageRecord.objects.filter(_of(owner_id), started_at__gt=since, background=False)
    starts = {session_id: at for session_id, _, at in live if at > since}
    starts.update(ended.values_list("session_id", "started_at"))
    if len(starts) >= most_starts:
        wait = math.ceil((sorted(starts.values())[-most_starts] - since).total_seconds())
        message = f"You are sending too fast (the limit is {most_starts} a minute). Try again in {wait} s."
        raise _reached(owner_id, "too_many_starts", message, wait)


def _check_tokens(owner_id: OwnerId, budget: int, now: datetime) -> None:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    today = UsageRecord.objects.filter(_of(owner_id), started_at__gte=midnight)
    unended = Session.objects.filter(LIVE, _of(owner_id), created_at__gte=midnight)
    used = today.aggregate(used=Sum(F("input_tokens") + F("output_tokens"), default=0))["used"]
    if used + unended.aggregate(used=Sum("tokens", default=0))["used"] >= budget:
        wait = math.ceil((midnight + timedelta(days=1) - now).total_seconds())
        message = (
            f"Today's allowance of {budget:,} tokens is used up. It renews in {math.ceil(wait / 3600)} h."
        )
        raise _reached(owner_id, "token_budget", message, wait)


def open_stream(stream_id: UUID, worker_id: UUID, owner_id: OwnerId, closed: Collection[UUID]) -> None:
    most = config().max_streams_per_user
    with db.transaction(lock_name(owner_id, "streams")):
        close_streams(closed)
        allowed = _count_streams(owner_id) < most
        if allowed:
            sql.insert(OpenStream(id=stream_id, worker_id=worker_id, owner_id=owner_id))
    if not allowed:
        message = f"You have too many answers open (the limit is {most}). Close a tab."
        raise _reached(owner_id, "too_many_streams", message)


def _count_streams(owner_id: OwnerId) -> int:
    test, owner = ("IS NULL", {}) if owner_id is None else ("= %s", {"owner_id": owner_id})
    query = f"SELECT count(*) FROM {sql.table(OpenStream)} WHERE owner_id {test}"
    return int(sql.rows(query, *sql.stored_values(OpenStream, owner))[0][0])


def close_streams(stream_ids: Collection[UUID]) -> None:
    if stream_ids:
        OpenStream.objects.filter(id__in=stream_ids).delete()
