"""Keeping this worker's lease, and freeing the sessions of workers that did not keep theirs."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from time import monotonic
from uuid import uuid4

from ..conf import config
from ..store import db, leases

logger = logging.getLogger(__name__)

BEATS_A_LEASE = 4


class Lease:
    def __init__(self, on_lost: Callable[[], None], on_freed: Callable[[], None]) -> None:
        self.id = uuid4()
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.draining = False
        self.registered = asyncio.Event()
        self._on_lost = on_lost
        self._on_freed = on_freed
        self._seconds = config().lease_seconds
        self._renewed_at = monotonic()
        # Workers that were cut off from the database get time to renew before they are taken for dead.
        self._patient_until = monotonic() + self._seconds / BEATS_A_LEASE

    @property
    def fresh(self) -> bool:
        return self.registered.is_set() and monotonic() - self._renewed_at < self._seconds

    async def until_fresh(self) -> None:
        """A worker that may have lost its sessions starts no tool and no model step."""
        while not self.fresh:
            await asyncio.sleep(db.RETRY_SECONDS)

    async def beat(self) -> None:
        await self.renew()
        if monotonic() > self._patient_until and (freed := await db.write(leases.reap)):
            logger.warning("Freed %d sessions of a silent worker.", freed)
            self._on_freed()
        await asyncio.sleep(self._seconds / BEATS_A_LEASE)

    async def renew(self) -> None:
        began, lease_id = monotonic(), self.id
        if self.registered.is_set():
            held = await db.write_log(leases.renew, lease_id, self.draining)
            if not held and lease_id == self.id:
                logger.warning("This worker lost its lease, and its sessions with it.")
                self.registered.clear()
                self.id = uuid4()
                self._on_lost()
        if not self.registered.is_set():
            await db.write_log(leases.register, self.id, self.name)
            self.registered.set()
        if monotonic() - self._renewed_at > self._seconds / 2:
            self._patient_until = monotonic() + self._seconds
        self._renewed_at = began
