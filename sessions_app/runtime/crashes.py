"""Telling a session that kills its worker from the sessions that die beside it.

A crash strikes all of a worker's sessions alike. Those that got further since the crash before are
innocent. One that has twice got no further is a suspect, and suspects run one at a time until each
gets further. So a third crash without progress points at one session, and only that one is given up.

A session may also get a little further each time before it kills its worker. Nobody can tell it from its
neighbours, so it is never given up. But all that keep crashing let the suspects go first, and after many
crashes they pause, each for another time, so that the worker lives long enough for the others to end.
"""

import asyncio
import contextlib
import random
from itertools import pairwise

from ..protocol.answer import Prose
from ..protocol.journal import Claimed, Ended
from ..store.open_log import OpenLog
from .tasks import spawn

SUSPECT_AFTER, GIVEN_UP_AFTER = 2, 3
PAUSES_AFTER = 10
PAUSE_SECONDS = 0.5  # the longest pause grows by this with each further crash
SUSPECTS_FIRST_SECONDS = 30
GATHER_SECONDS = 0.3  # for the suspects of the same crash to be read back
LOOK_SECONDS = 0.1


def _state(log: OpenLog) -> Claimed:
    answer = log.progress.fold.answer
    endings = sum(1 for _ in log.progress.journal.all(Ended)) + bool(log.session.ended_at)
    length = sum(len(part.text) for part in answer.parts if isinstance(part, Prose))
    return Claimed(log.session.crashes, endings, length, answer.recoveries)


def _got_further(before: Claimed, after: Claimed) -> bool:
    """Text that only replaces withdrawn text is no progress."""
    return after.endings > before.endings or (
        after.length > before.length and after.withdrawals == before.withdrawals
    )


class Crashes:
    def __init__(self, log: OpenLog) -> None:
        self._log = log
        self._now = _state(log)
        self._fruitless = 0
        self._watch: asyncio.Task[None] | None = None
        claims = [Claimed(), *(claim for _, claim in log.progress.journal.all(Claimed))]
        for before, after in pairwise([*claims, self._now]):
            if _got_further(before, after):
                self._fruitless = 0
            # At most one: crashes while it only waited for its trial were not its doing.
            self._fruitless += after.crashes > before.crashes
        self._crashes = len(claims)
        self._after_a_crash = self._now.crashes > claims[-1].crashes

    @property
    def exhausted(self) -> bool:
        return self._fruitless >= GIVEN_UP_AFTER

    async def begin(self, trial: asyncio.Lock) -> None:
        """Wait for its turn if it is a suspect, and store the try before any of the host's code runs."""
        if not self._after_a_crash:
            return
        if self._fruitless >= SUSPECT_AFTER:
            await trial.acquire()
            self._watch = spawn(self._until_further(), "watch a suspect")
            self._watch.add_done_callback(lambda _: trial.release())
        elif self._crashes >= SUSPECT_AFTER:
            await self._give_way(trial)
        self._log.remember(self._now)
        await self._log.committed()

    def end(self) -> None:
        if self._watch:
            self._watch.cancel()

    async def _give_way(self, trial: asyncio.Lock) -> None:
        pause = random.uniform(0, PAUSE_SECONDS * max(0, self._crashes - PAUSES_AFTER))
        await asyncio.sleep(GATHER_SECONDS + pause)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SUSPECTS_FIRST_SECONDS), trial:
                pass

    async def _until_further(self) -> None:
        while not _got_further(self._now, _state(self._log)):
            await asyncio.sleep(LOOK_SECONDS)
        await asyncio.sleep(LOOK_SECONDS)  # for that progress to be committed
