"""Telling a session that kills its worker from the sessions that die beside it.

A crash strikes all of a worker's sessions alike. Those that got further since the crash before are
innocent. One that has twice got no further is a suspect, and suspects run one at a time until each
gets further. So a third crash without progress points at one session, and only that one is given up.
"""

import asyncio

from ..protocol.journal import Claimed
from ..store.open_log import OpenLog
from .tasks import spawn

SUSPECT_AFTER, GIVEN_UP_AFTER = 2, 3
MOST_CRASHES = 100  # with progress too: it may say one word each time before it kills its worker
LOOK_SECONDS = 0.1


class Crashes:
    def __init__(self, log: OpenLog) -> None:
        self._log = log
        self._now = Claimed(log.progress.reach + bool(log.session.ended_at), log.session.crashes)
        self._fruitless = self._furthest = 0
        self._watch: asyncio.Task[None] | None = None
        claims = [claim for _, claim in log.progress.journal.all(Claimed)]
        for before, claim in zip([Claimed(0, 0), *claims], [*claims, self._now], strict=True):
            if claim.reach > self._furthest:
                self._furthest, self._fruitless = claim.reach, 0
            # At most one: crashes while it only waited for its trial were not its doing.
            self._fruitless += claim.crashes > before.crashes
        self._tries = len(claims)
        self._after_a_crash = self._now.crashes > (claims[-1].crashes if claims else 0)

    @property
    def exhausted(self) -> bool:
        return self._fruitless >= GIVEN_UP_AFTER or self._tries >= MOST_CRASHES

    async def begin(self, trial: asyncio.Lock) -> None:
        """Wait for its turn if it is a suspect, and store the try before any of the host's code runs."""
        if not self._after_a_crash:
            return
        if self._fruitless >= SUSPECT_AFTER:
            await trial.acquire()
            self._watch = spawn(self._until_further(), "watch a suspect")
            self._watch.add_done_callback(lambda _: trial.release())
        self._log.remember(self._now)
        await self._log.committed()

    def end(self) -> None:
        if self._watch:
            self._watch.cancel()

    async def _until_further(self) -> None:
        while self._log.progress.reach <= self._furthest:
            await asyncio.sleep(LOOK_SECONDS)
        await self._log.committed()
