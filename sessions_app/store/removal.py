"""Deleting sessions and their logs in transactions so small that no live answer waits long for one.

Each function is an iterator that does one transaction a step, and yields what it removed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from ..models import Decision, Session
from . import db, sizes, sql
from .shelves import EVENTS, JOURNAL

ROWS_AT_ONCE = 100
EVENTS_AT_ONCE = 2000
BYTES_AT_ONCE = 2**21  # or one larger row
LOCK = "unbroken retention"


class Removed(NamedTuple):
    conversations: int = 0
    logs: int = 0
    events: int = 0

    def plus(self, other: Removed) -> Removed:
        return Removed(*map(sum, zip(self, other, strict=True)))


def batches(sessions: QuerySet[Session]) -> Iterator[QuerySet[Session]]:
    """Until there are none: the caller must take each batch out of `sessions`."""
    while session_ids := list(sessions.values_list("id", flat=True)[:ROWS_AT_ONCE]):
        for batch in sizes.session_batches(session_ids, BYTES_AT_ONCE):
            yield Session.objects.filter(id__in=batch)


def prune_logs(sessions: QuerySet[Session]) -> Iterator[Removed]:
    """Readers are refused from the first step on. A prune that was cut short is finished first."""
    for chosen in (Session.objects.filter(pruning=True), sessions.filter(pruned=False)):
        for batch in batches(chosen):
            with db.transaction(LOCK):
                logs = batch.filter(pruned=False).update(pruned=True, pruning=True)
            yield from _empty_logs(batch)
            with db.transaction(LOCK):
                batch.update(pruning=False)
            yield Removed(logs=logs)


def delete_sessions(sessions: QuerySet[Session]) -> Iterator[Removed]:
    """For sessions that nobody can reach any more."""
    for batch in batches(sessions):
        yield from _empty_logs(batch)
        with db.transaction(LOCK):
            logs = batch.filter(pruned=False).count()
            Decision.objects.filter(session__in=batch).delete()
            delete_rows(batch)
        yield Removed(logs=logs)


def delete_rows(rows: Any) -> int:
    """One statement, for rows whose dependants are gone. `delete` would load each of them first."""
    count: int = rows._raw_delete(rows.db)
    return count


def _empty_logs(batch: QuerySet[Session]) -> Iterator[Removed]:
    if session_ids := list(batch.values_list("id", flat=True)):
        for shelf in (EVENTS, JOURNAL):
            # The rows before the packs, into which a worker may be moving them.
            for kept in ((shelf.table, shelf.size, "1"), (shelf.packs, "length(data)", "length")):
                for count in _empty(*kept, session_ids):
                    yield Removed(events=count if shelf is EVENTS else 0)


def _empty(table: str, size: str, length: str, session_ids: Sequence[UUID]) -> Iterator[int]:
    """From the end of each log, so that a reader who has begun never finds a gap."""
    keys = [session_id.hex for session_id in session_ids]
    last = (
        f"FROM {table} WHERE session_id IN ({', '.join(['%s'] * len(keys))})"
        " ORDER BY session_id DESC, number DESC LIMIT %s"
    )
    measure = (
        f"SELECT count(*), sum(size), sum(n) FROM (SELECT {size} AS size, {length} AS n {last}) measured"
    )
    delete = f"DELETE FROM {table} WHERE (session_id, number) IN (SELECT session_id, number {last})"
    most = EVENTS_AT_ONCE
    while True:
        count, weight, events = sql.rows(measure, *keys, most)[0]
        if not count:
            return
        if weight > BYTES_AT_ONCE and count > 1:
            most = max(1, count * BYTES_AT_ONCE // int(weight))
            continue
        with db.transaction(LOCK):
            deleted = sql.execute(delete, *keys, count)
        yield int(events) * deleted // count  # another worker may have taken some
        most = min(2 * most, EVENTS_AT_ONCE)
