"""How workers on different hosts see that another has died: each holds an advisory lock in PostgreSQL.

The lock is on a connection of its own, the lifeline, which the kernel closes when the process ends.
A lifeline can also break under a live worker, so a missing lock is believed only if:

- the connection was direct. A pooler would pass the lock on to other clients, and the restart of any
  proxy would look like the death of all behind it. Such workers hold no lock, and take a lease;
- the observer saw the lock on the connection that it still has, so the database has not restarted;
- the lock stays away for much longer than its worker needs to connect again.

A network that goes silent closes nothing, so the lock stays, and that worker takes a lease too.
"""

import contextlib
import logging
import select
import threading
from collections.abc import Callable, Collection
from time import monotonic
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, Error, connections

from . import db, poolers, sql
from .leases import Peer

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.2
RECONNECT_SECONDS = 0.1
GRACE_SECONDS = 1

_TAKE = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"
# Shared, so that two observers do not take each other's try for the worker's lock.
_MISSING = (
    "SELECT id FROM unnest(%s::text[]) id WHERE pg_try_advisory_xact_lock_shared(hashtextextended(id, 0))"
)


class Lifeline:
    """Holds one lease's lock and watches those of its peers, on a thread that no other work can delay."""

    def __init__(self, worker_id: UUID, on_change: Callable[[], None]) -> None:
        self.held = False
        self.watched: Collection[Peer] = ()
        self.dead: set[UUID] = set()
        self._worker_id = worker_id
        self._on_change = on_change
        self._never_broken = True
        self._closed = threading.Event()
        threading.Thread(target=self._keep, name="unbroken-lifeline", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _keep(self) -> None:
        db.own_connection()
        database = connections[DEFAULT_DB_ALIAS]
        while not self._closed.is_set():
            with contextlib.suppress(Error, OSError), contextlib.closing(database):
                database.ensure_connection()
                if not poolers.is_direct(database):
                    logger.debug("Behind a pooler or a proxy, other hosts need a lease to notice a death.")
                    return
                self._watch(database.connection.fileno())
            self._never_broken, self.dead = False, set()
            self._set_held(False)
            self._closed.wait(RECONNECT_SECONDS)

    def _watch(self, socket: int) -> None:
        seen: set[UUID] = set()
        missing_since: dict[UUID, float] = {}
        unasked = select.poll()
        unasked.register(socket, select.POLLIN)
        while not self._closed.is_set():
            if not self.held:
                self._set_held(sql.rows(_TAKE, str(self._worker_id))[0][0])
            watched, asked_at = self.watched, monotonic()
            missing = _missing(watched)
            # A restarted container never saw its predecessor's lock, but has its host name.
            trusted = {peer.id for peer in watched if peer.has_our_host_name and self._never_broken}
            seen = {peer.id for peer in watched if peer.id in seen or peer.id not in missing} | trusted
            missing_since = {each: missing_since.get(each, monotonic()) for each in missing & seen}
            self.dead = {each for each, since in missing_since.items() if asked_at - since >= GRACE_SECONDS}
            if unasked.poll(LOOK_SECONDS * 1000):  # the server speaks unasked when it ends a connection
                sql.rows("SELECT 1")

    def _set_held(self, held: bool) -> None:
        if held != self.held and not self._closed.is_set():
            self.held = held
            self._on_change()


def _missing(peers: Collection[Peer]) -> set[UUID]:
    names = [str(peer.id) for peer in peers]
    return {UUID(name) for (name,) in sql.rows(_MISSING, names)} if names else set()
