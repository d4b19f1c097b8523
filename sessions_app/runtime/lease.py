"""Keeping this worker's lease, and freeing the sessions of workers that did not keep theirs."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from time import monotonic
from uuid import uuid4

from ..conf import config
from ..store import db, leases, lock_files
from .timing import nap
from .vigil import LifeSigns, Silences

logger = logging.getLogger(__name__)

BEATS_A_LEASE = 4
ROLL_CALL_SECONDS = 1  # between two reads of the other workers' rows
LOOKS_A_ROLL_CALL = 10  # at their locks, which costs no query


class Lease:
    """A worker's right to write its sessions: a row that it renews, and others delete once it is gone."""

    def __init__(self, on_lost: Callable[[], None], on_freed: Callable[[], None]) -> None:
        self.id = uuid4()
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.draining = False
        self.registered = asyncio.Event()
        self._beat_now = asyncio.Event()
        self._on_lost = on_lost
        self._on_freed = on_freed
        self._seconds = config().lease_seconds
        self._renewed_at = monotonic()
        self._silences = Silences()
        self._signs = self._show_life()
        lock_files.sweep()

    @property
    def fresh(self) -> bool:
        return self.registered.is_set() and monotonic() - self._renewed_at < self._seconds

    async def until_fresh(self) -> None:
        """A worker that may have lost its sessions starts no tool and no model step."""
        while not self.fresh:
            await asyncio.sleep(db.RETRY_SECONDS)

    def begin_draining(self) -> None:
        self.draining = True
        self._beat_now.set()  # other workers leave approved sessions to those that accept work

    def close(self) -> None:
        """From now on, other workers take this one for dead."""
        self._signs.withdraw()

    async def beat(self) -> None:
        await self.renew()
        await nap(self._beat_now, self._seconds / BEATS_A_LEASE)

    async def renew(self) -> None:
        began, lease_id = monotonic(), self.id
        if self.registered.is_set():
            held = await db.write_lease(leases.renew, lease_id, self.draining, self._signs.has_lifeline)
            if not held and lease_id == self.id:
                self._start_afresh()
        if not self.registered.is_set():
            await db.write_lease(leases.register, self.id, self.name)
            self.registered.set()
        self._forgive_outage()
        self._renewed_at = began

    async def reap(self) -> None:
        """Apart from `beat`, because it may wait for a row that a frozen worker has locked."""
        await self.registered.wait()
        asked_at = monotonic()  # a query that an outage holds up must not add to anyone's silence
        peers = await db.read(leases.peers, self.id)
        self._forgive_outage()
        ended, peers = [each for each in peers if each.ended], [each for each in peers if not each.ended]
        self._silences.note(peers, monotonic())
        silent = [peer for peer in peers if self._silences.of(peer, asked_at) > self._seconds]
        gone = ended + silent + self._signs.dead_among(peers)
        if gone and (freed := await db.write(leases.reap, gone)):
            logger.warning("Freed %d sessions of a %s worker.", freed, "silent" if silent else "dead")
            self._on_freed()
        for _ in range(LOOKS_A_ROLL_CALL):
            await asyncio.sleep(min(ROLL_CALL_SECONDS, self._seconds / BEATS_A_LEASE) / LOOKS_A_ROLL_CALL)
            if self._signs.dead_among(peers):
                break

    def _forgive_outage(self) -> None:
        """While we cannot renew, others probably cannot either: their silence counts from afterwards."""
        if monotonic() - self._renewed_at > self._seconds / 2:
            self._silences.forgive()

    def _start_afresh(self) -> None:
        logger.warning("This worker lost its lease, and its sessions with it.")
        self.registered.clear()
        self._signs.withdraw()
        lock_files.remove(self.id)
        self.id = uuid4()
        self._signs = self._show_life()
        self._on_lost()

    def _show_life(self) -> LifeSigns:
        loop = asyncio.get_running_loop()

        def tell_others_now() -> None:
            loop.call_soon_threadsafe(self._beat_now.set)

        return LifeSigns(self.id, tell_others_now)
