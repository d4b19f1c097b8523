"""A worker's chores: packing, purging what was deleted, the daily prune, and the totals for /metrics."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from ..store import db, packing, retention, shared, shrinking, tallies
from ..store.removal import Removed
from .hints import Hints
from .timing import nap

logger = logging.getLogger(__name__)

ROUND_SECONDS = 10  # another process, which deleted a user, may have no way to send a hint
UNTIL_CANCELLED_SECONDS = 1
PRUNE_SECONDS = 24 * 3600
PAUSE_SECONDS = 0.05
PACK_SECONDS = 5
# After each step of packing, a worker rests for as long as the step took, and as long again for each
# so many of its live answers. A step takes longer when the worker is behind, and so does the rest.
ANSWERS_A_REST = 30


class Housekeeping:
    def __init__(self, hints: Hints, answers: Callable[[], int]) -> None:
        self._answers = answers
        self._space_freed = True  # perhaps, by the worker before this one
        self._deleted = asyncio.Event()
        self._prune_at = 0.0  # at once, or a worker that is restarted daily would never prune
        hints.listen("deleted", lambda _: self._deleted.set())

    async def tidy(self) -> None:
        if time.time() < self._prune_at:
            removed = await _in_batches(retention.purge())
        else:
            removed = await _in_batches(retention.prune())
            self._prune_at = time.time() + PRUNE_SECONDS
            if any(removed):
                logger.info("Pruned %d conversations, %d logs and %d events.", *removed)
        self._space_freed |= any(removed)
        while await db.write(tallies.add):
            await asyncio.sleep(PAUSE_SECONDS)
        shared.forget_idle()
        left = await db.read(retention.any_to_purge)
        await nap(self._deleted, UNTIL_CANCELLED_SECONDS if left else ROUND_SECONDS)

    async def pack(self) -> None:
        await asyncio.sleep(PACK_SECONDS)
        self._space_freed |= await self._gently(packing.pack_ended())
        if self._space_freed and not self._answers() and not db.stand_in():
            self._space_freed = False
            await self._gently(shrinking.shrink())

    async def _gently(self, steps: Iterator[None]) -> bool:
        """Say whether there was anything to do."""
        began, any_done = time.monotonic(), False
        while not await db.write_in_parts(lambda: next(steps, True)):
            took = min(time.monotonic() - began, 1)
            if not self._answers():  # or the worker does so anyway
                await db.checkpoint()
            await asyncio.sleep(took * (1 + self._answers() / ANSWERS_A_REST))
            began, any_done = time.monotonic(), True
        return any_done


async def _in_batches(job: Iterator[Removed]) -> Removed:
    total = Removed()
    while batch := await db.write_in_parts(lambda: next(job, None)):
        total = total.plus(batch)
        await db.checkpoint()  # deleting fills SQLite's write-ahead log as fast as writing does
        await asyncio.sleep(PAUSE_SECONDS)
    return total
