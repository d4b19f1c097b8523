"""Who may write a session's log.

A worker's row is its lease on all its sessions. Every commit locks that row, and the sessions of
a dead or silent worker are freed only as that row is marked ended, so one check a commit fences them all.
"""

import socket
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet
from django.db.models.functions import Now

from ..conf import config
from ..models import OpenStream, Session, Worker
from . import db, lock_files, sql

_OWN_ROW = f"SELECT 1 FROM {sql.table(Worker)} WHERE id = %s AND NOT ended"


class LeaseLost(Exception):
    """The session is no longer this worker's to write."""


class Fenced(LeaseLost):
    """Nor is any other of its sessions."""


class Peer(NamedTuple):
    """Another worker, as its row was when it was read."""

    id: UUID
    name: str
    heartbeat_at: datetime
    has_lifeline: bool
    ended: bool = False

    @property
    def has_our_host_name(self) -> bool:
        return self.name.rpartition(":")[0] == socket.gethostname()


def register(worker_id: UUID, name: str) -> None:
    Worker.objects.get_or_create(id=worker_id, defaults={"name": name})


def renew(worker_id: UUID, draining: bool, has_lifeline: bool = False) -> bool:
    own_row = Worker.objects.filter(id=worker_id, ended=False)
    return bool(own_row.update(heartbeat_at=Now(), draining=draining, has_lifeline=has_lifeline))


def fence(worker_id: UUID, alone: bool = False) -> None:
    """Refuse the current transaction unless the lease holds until its commit.

    `alone` first waits for the worker's other transactions to end.
    """
    lock = "" if db.SQLITE else " FOR UPDATE" if alone else " FOR KEY SHARE"
    if not sql.rows(_OWN_ROW + lock, worker_id.hex):
        raise Fenced


def peers(worker_id: UUID) -> list[Peer]:
    return _as_peers(Worker.objects.exclude(id=worker_id))


def reap(gone: Collection[Peer]) -> int:
    """Free the sessions of those of the workers that have not renewed since, and are not in a commit."""
    with db.transaction():
        rows = Worker.objects.filter(id__in=[peer.id for peer in gone]).select_for_update(skip_locked=True)
        return _end([peer.id for peer in _as_peers(rows) if peer in gone], crashed=True)


def retire(worker_id: UUID, crashed: bool = False) -> int:
    """End a lease at once, as its worker stops."""
    with db.transaction():
        row = Worker.objects.filter(id=worker_id).select_for_update()
        return _end(list(row.values_list("id", flat=True)), crashed)


def length() -> timedelta:
    """How long a worker may be silent."""
    return timedelta(seconds=config().lease_seconds)


def _as_peers(workers: QuerySet[Worker]) -> list[Peer]:
    return [Peer(*row) for row in workers.values_list(*Peer._fields)]


def _end(worker_ids: list[UUID], crashed: bool) -> int:
    """The caller has locked their rows. Whatever is locked elsewhere is left for a later `reap`."""
    workers = Worker.objects.filter(id__in=worker_ids)
    workers.update(ended=True, draining=True)
    freed = free(Session.objects.filter(worker__in=worker_ids), crashed)
    streams = OpenStream.objects.filter(worker__in=worker_ids)
    OpenStream.objects.filter(id__in=streams.select_for_update(skip_locked=True).values("id")).delete()
    workers.filter(sessions=None, streams=None).delete()
    for worker_id in worker_ids:
        lock_files.remove(worker_id)
    return freed


def free(sessions: QuerySet[Session], crashed: bool) -> int:
    """All but those whose rows are locked, which must not delay the others. Call it in a transaction."""
    unlocked = sessions.select_for_update(no_key=True, skip_locked=True).values("id")
    return Session.objects.filter(id__in=unlocked).update(
        worker=None, free=True, crashes=F("crashes") + int(crashed)
    )


def others_accept_work(worker_id: UUID) -> bool:
    return Worker.objects.filter(draining=False).exclude(id=worker_id).exists()
