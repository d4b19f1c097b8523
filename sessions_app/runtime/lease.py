"""Keeping this worker's lease, and freeing the sessions of workers that did not keep theirs."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from time import monotonic
from uuid import UUID, uuid4

from ..conf import config
from ..store import db, leases
from .timing import nap

logger = logging.getLogger(__name__)

BEATS_A_LEASE = 4


class Lease:
    def __init__(self, on_lost: Callable[[], None], on_freed: Callable[[], None]) -> None:
        self.id = uuid4()
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.draining = False
        self.registered = asyncio.Event()
        self.known_dead: UUID | None = None  # a worker whose process was seen to end
        self._beat_now = asyncio.Event()
        self._reap_now = asyncio.Event()
        self._silent: list[UUID] = []
        self._on_lost = on_lost
        self._on_freed = on_freed
        self._seconds = config().lease_seconds
        self._renewed_at = monotonic()
        # Workers that were cut off from the database get time to renew before they are taken for dead.
        self._patient_until = monotonic() + self._seconds / BEATS_A_LEASE / 2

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

    async def beat(self) -> None:
        await self.renew()
        if self._renewed_at > self._patient_until:
            self._silent = await db.write_lease(leases.silent, self.id)
        if self._silent or self.known_dead:
            self._reap_now.set()
        await nap(self._beat_now, self._seconds / BEATS_A_LEASE)

    async def reap(self) -> None:
        """Apart from `beat`, because it may wait for a row that a frozen worker has locked."""
        await self._reap_now.wait()
        self._reap_now.clear()
        silent, self._silent = self._silent, []
        freed = await db.write(leases.reap, silent) if silent else 0
        if self.known_dead:
            freed += await db.write(leases.retire, self.known_dead, True)
            self.known_dead = None
        if freed:
            logger.warning("Freed %d sessions of a dead or silent worker.", freed)
            self._on_freed()

    async def renew(self) -> None:
        began, lease_id = monotonic(), self.id
        if self.registered.is_set():
            held = await db.write_lease(leases.renew, lease_id, self.draining)
            if not held and lease_id == self.id:
                logger.warning("This worker lost its lease, and its sessions with it.")
                self.registered.clear()
                self.id = uuid4()
                self._on_lost()
        if not self.registered.is_set():
            await db.write_lease(leases.register, self.id, self.name)
            self.registered.set()
        if monotonic() - self._renewed_at > self._seconds / 2:
            self._patient_until = monotonic() + self._seconds
        self._renewed_at = began
