"""Who may write a session's log.

A worker's row is its lease on all its sessions. Every commit locks that row, and the sessions of
a silent worker are freed only by deleting it, so one check a commit fences them all.
"""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet, Subquery
from django.db.models.functions import Now

from ..conf import config
from ..models import Session, Worker
from . import db, sql

_OWN_ROW = f"SELECT 1 FROM {sql.table(Worker)} WHERE id = %s"


class LeaseLost(Exception):
    """The session is no longer this worker's to write."""


class Fenced(LeaseLost):
    """Nor is any other of its sessions."""


def register(worker_id: UUID, name: str) -> None:
    Worker.objects.get_or_create(id=worker_id, defaults={"name": name})


def renew(worker_id: UUID, draining: bool) -> bool:
    return bool(Worker.objects.filter(id=worker_id).update(heartbeat_at=Now(), draining=draining))


def fence(worker_id: UUID, alone: bool = False) -> None:
    """Refuse the current transaction unless the lease holds until its commit.

    `alone` first waits for the worker's other transactions to end.
    """
    lock = "" if db.SQLITE else " FOR UPDATE" if alone else " FOR KEY SHARE"
    if not sql.rows(_OWN_ROW + lock, worker_id.hex):
        raise Fenced


def silent(worker_id: UUID) -> list[UUID]:
    """Workers that had been silent for a lease when this one last renewed, by the database's clock.

    Not "by now": a query that an outage held up would take everyone for dead.
    """
    renewed_at = Subquery(Worker.objects.filter(id=worker_id).values("heartbeat_at"))
    return list(Worker.objects.filter(heartbeat_at__lt=renewed_at - length()).values_list("id", flat=True))


def reap(worker_ids: Collection[UUID]) -> int:
    """Free the sessions of those of the workers that are still silent, and not in a commit."""
    with db.transaction():
        still = Worker.objects.filter(id__in=worker_ids, heartbeat_at__lt=Now() - length())
        return _end(still.select_for_update(skip_locked=True), crashed=True)


def retire(worker_id: UUID, crashed: bool = False) -> int:
    """End a lease at once: a worker's own as it stops, or that of one that is known to be dead."""
    with db.transaction():
        return _end(Worker.objects.filter(id=worker_id).select_for_update(), crashed)


def length() -> timedelta:
    """How long a worker may be silent."""
    return timedelta(seconds=config().lease_seconds)


def _end(locked: QuerySet[Worker], crashed: bool) -> int:
    worker_ids = list(locked.values_list("id", flat=True))
    freed = _free(Q(worker__in=worker_ids), crashed)
    Worker.objects.filter(id__in=worker_ids).delete()
    return freed


def _free(sessions: Q, crashed: bool) -> int:
    return Session.objects.filter(sessions).update(
        worker=None, free=True, crashes=F("crashes") + int(crashed)
    )


def others_accept_work(worker_id: UUID) -> bool:
    return Worker.objects.filter(draining=False).exclude(id=worker_id).exists()
