"""Matching the operations of a run that started again with those in its journal.

An operation takes the earliest unclaimed record of the same kind and name. Stored results are then
handed back in the order in which they first came, so that concurrent code takes the same way again.
Nothing new happens until the whole journal is used up. If that never comes, the code has changed.
"""

import asyncio
import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable

from ...protocol.journal import Began, Ended
from ...store.journal import Journal
from ..timing import IdleTimer

# How long one task waits for the others to use up the records before its own. If it is the run's
# main task, there most likely are no others.
PATIENCE_SECONDS, MAIN_TASKS_PATIENCE_SECONDS = 20, 1


class Replay:
    def __init__(self, journal: Journal, on_mismatch: Callable[[Began], None]) -> None:
        self.main_task: asyncio.Task[object] | None = None
        self._journal = journal
        self._on_mismatch = on_mismatch
        self._ahead = deque(n for n, entry in journal.entries.items() if isinstance(entry, Began | Ended))
        self._used: set[int] = set()
        self._unclaimed: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for number, began in journal.all(Began):
            self._unclaimed[began.kind, began.name].append(number)
        self._endings = {ended.of: (number, ended) for number, ended in journal.all(Ended)}
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._stuck: IdleTimer | None = None

    @property
    def over(self) -> bool:
        return not self._ahead

    def claim(self, kind: str, name: str) -> int:
        """The number of the operation's stored `Began`, or 0 if it is new."""
        if not (stored := self._unclaimed.get((kind, name))):
            return 0
        self._use(number := stored.popleft())
        return number

    async def ending(self, number: int) -> Ended | None:
        """The operation's stored ending in its turn; or None, once it may be carried out."""
        if number not in self._endings:
            await self.finish()
            return None
        position, ended = self._endings.pop(number)
        try:
            await self._reach(position)
        finally:
            self._use(position)
        return ended

    async def finish(self) -> None:
        await self._reach(math.inf)

    def close(self) -> None:
        if self._stuck:
            self._stuck.cancel()
            self._stuck = None

    async def _reach(self, position: float) -> None:
        if not self._ahead or self._ahead[0] >= position:
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (position, next(self._arrivals), turn))
        if not self._stuck:
            alone = asyncio.current_task() is self.main_task
            self._stuck = IdleTimer(MAIN_TASKS_PATIENCE_SECONDS if alone else PATIENCE_SECONDS, self._give_up)
        await turn

    def _use(self, number: int) -> None:
        self._used.add(number)
        while self._ahead and self._ahead[0] in self._used:
            self._used.remove(self._ahead.popleft())
        while self._waiting and (not self._ahead or self._waiting[0][0] <= self._ahead[0]):
            if not (turn := heapq.heappop(self._waiting)[2]).done():
                turn.set_result(None)
        if not self._waiting:
            self.close()
        elif self._stuck:
            self._stuck.touch()

    def _give_up(self) -> None:
        self.close()
        if any(not turn.done() for *_, turn in self._waiting):
            entry = self._journal.entries[self._ahead[0]]
            began = self._journal.entries[entry.of] if isinstance(entry, Ended) else entry
            assert isinstance(began, Began)
            self._on_mismatch(began)
