"""One writer a process: it commits all open logs in groups, and only then are their events shown."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic
from uuid import UUID

from ..errors import Locked, Unavailable
from ..protocol.phases import InvalidLog
from . import db
from .commit import Append, commit
from .leases import Fenced
from .open_log import OpenLog

logger = logging.getLogger(__name__)

Batch = dict[OpenLog, Append]


class Writer:
    """Takes what is new in every enlisted log, and stores it in one transaction on its own thread."""

    def __init__(
        self,
        on_commit: Callable[[list[Append]], None],
        on_refusal: Callable[[OpenLog], None],
        pause: Callable[[], float],
    ) -> None:
        self._on_commit = on_commit
        self._on_refusal = on_refusal
        self._pause = pause
        self._enlisted: list[OpenLog] = []
        self._next_commit = asyncio.Event()
        self._wanted = asyncio.Event()
        self._locked: dict[OpenLog, float] = {}  # with the time of each one's next try

    def enlist(self, log: OpenLog) -> asyncio.Event:
        """Put the log into the next commit, and return the event that its end will set."""
        self._enlisted.append(log)
        self._wanted.set()
        return self._next_commit

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            logs, self._enlisted = self._enlisted, []
            this_commit, self._next_commit = self._next_commit, asyncio.Event()
            try:
                await self._commit(logs)
            except BaseException:
                # Events may have been sealed and not stored, and later ones must not leave a gap.
                for log in logs:
                    self._refuse(log)
                raise
            finally:
                this_commit.set()
            if pause := self._pause():
                await asyncio.sleep(pause)

    async def _commit(self, logs: list[OpenLog]) -> None:
        # Logs from before a lost lease may still be here, and must not pass under the new one.
        by_lease: dict[UUID | None, Batch] = {}
        retried: list[Batch] = []
        for log in logs:
            try:
                append = log.seal()
            except InvalidLog:
                logger.exception("session=%s Its run broke the log's rules.", log.session.id)
                self._refuse(log)
                continue
            if log.refused:
                self._let_through(log)
            elif log.gathering:
                log.unseal(append)
            elif log not in self._locked:
                if append.entries or append.journal or append.closing:
                    by_lease.setdefault(log.session.worker_id, {})[log] = append
            elif self._locked[log] <= monotonic():
                retried.append({log: append})
            else:
                log.unseal(append)
        for batch in [*by_lease.values(), *retried]:
            await self._store(batch)

    async def _store(self, batch: Batch, in_doubt: bool = False) -> None:
        appends = list(batch.values())
        worker_id = appends[0].session.worker_id
        assert worker_id
        while True:
            try:
                await db.write_log(commit, worker_id, appends, in_doubt)
            except Fenced:
                for log in batch:
                    self._refuse(log)
            except Exception as error:
                if isinstance(error, Unavailable) and not isinstance(error, Locked):
                    in_doubt = True
                    await asyncio.sleep(db.RETRY_SECONDS)
                    continue
                await self._isolate(batch, error, in_doubt)
            else:
                self._on_commit(appends)
                for log in self._locked.keys() & batch.keys() if self._locked else ():
                    self._let_through(log)
            return

    async def _isolate(self, batch: Batch, error: Exception, in_doubt: bool) -> None:
        """One session that is deleted, or whose row another transaction has locked, holds up no other."""
        items = list(batch.items())
        if len(items) > 1:
            middle = len(items) // 2
            await self._store(dict(items[:middle]), in_doubt)
            await self._store(dict(items[middle:]), in_doubt)
        elif isinstance(error, Locked):
            self._hold_back(*items[0])
        else:
            log = items[0][0]
            # Only the type: a database's message may quote the row, and so the answer.
            kind = type(error).__name__
            logger.warning("session=%s The database refused its events (%s).", log.session.id, kind)
            self._refuse(log)

    def _hold_back(self, log: OpenLog, append: Append) -> None:
        log.unseal(append)
        log.held_back = log.held_back or asyncio.Event()
        # The more are locked, the less often each is tried, so that the tries take little of the writer.
        pause = db.RETRY_SECONDS * (1 + len(self._locked) / 4)
        self._locked[log] = monotonic() + pause / 2
        asyncio.get_running_loop().call_later(pause, log.enlist)

    def _refuse(self, log: OpenLog) -> None:
        self._on_refusal(log)
        self._let_through(log)

    def _let_through(self, log: OpenLog) -> None:
        self._locked.pop(log, None)
        if log.held_back:
            log.held_back.set()
            log.held_back = None
