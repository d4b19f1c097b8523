"""One writer a process: it numbers events, commits them in groups, and only then shows them."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar
from uuid import UUID

import msgspec

from ..errors import Unavailable
from ..models import Session
from ..protocol.events import Delta, Event, Note, Record
from ..protocol.phases import InvalidLog, Phase
from ..protocol.text import byte_length, clean, clean_json
from . import db
from .commit import Append, commit
from .leases import Fenced, LeaseLost
from .log import Entry, now_ms
from .progress import Progress

logger = logging.getLogger(__name__)

BUFFER_BYTES = 2**18  # a producer with more uncommitted text than this waits
DELTA_LENGTH = 4096  # bounds a page of events, and so what a stalled reader holds

Shape = TypeVar("Shape", bound=msgspec.Struct)


def _cleaned(value: Shape) -> Shape:
    fields = msgspec.structs.asdict(value)
    return msgspec.structs.replace(value, **clean_json(fields))


class Log:
    """A producer's end of the writer. Appending never waits, so a cancel cannot split or reorder it."""

    def __init__(self, writer: "Writer", session: Session, progress: Progress) -> None:
        self.session = session
        self.progress = progress
        self.closed = False  # ended, or waiting for approvals: nothing more may be appended
        self.text_bytes = 0
        self.refused = False  # the session is lost to this worker: nothing more is stored
        self._writer = writer
        self._run: list[Delta] = []  # adjacent deltas of one type, to become one event
        self._entries: list[Entry] = []
        self._buffered = 0
        self._next_commit: asyncio.Event | None = None
        self._last_commit: asyncio.Event | None = None

    def say(self, delta: Delta) -> None:
        if self._run and type(self._run[0]) is not type(delta):
            self._merge_run()
        size = byte_length(delta.delta)
        self.text_bytes += size
        self._buffered += size
        self._run.append(delta)
        self._touch()

    @property
    def size(self) -> int:
        """The answer's bytes: its text and its calls with their results."""
        return self.text_bytes + self.progress.tool_bytes

    @property
    def full(self) -> bool:
        return self._buffered > BUFFER_BYTES

    def append(self, event: Event, note: Note | None = None) -> None:
        self._merge_run()
        self._number(_cleaned(event), note and _cleaned(note))
        self._touch()

    def settled(self) -> Progress:
        """The session's progress with all that was said so far."""
        self._merge_run()
        return self.progress

    def close(self) -> None:
        """Let go of the session with the next commit. It must have ended, or be waiting."""
        assert self.progress.fold.phase is not Phase.STREAMING
        self.closed = True
        self._touch()

    async def committed(self) -> None:
        """Wait until all that was appended is stored; raise `LeaseLost` if it never will be."""
        if self._last_commit:
            await self._last_commit.wait()
        if self.refused:
            raise LeaseLost

    def seal(self) -> Append:
        self._merge_run(more_to_come=True)
        entries, self._entries = self._entries, []
        self._buffered, self._next_commit = 0, None
        return Append(self.session, entries, self.progress if self.closed else None)

    def _touch(self) -> None:
        if not self._next_commit:
            self._last_commit = self._next_commit = self._writer.enlist(self)

    def _merge_run(self, more_to_come: bool = False) -> None:
        if not self._run:
            return
        kind, text = type(self._run[0]), "".join([delta.delta for delta in self._run])
        self._run.clear()
        if more_to_come and "\ud800" <= text[-1:] <= "\udbff":
            # The other half of this character is in the model's next chunk.
            self._run.append(kind(text[-1]))
            text = text[:-1]
        text = clean(text)
        for start in range(0, len(text), DELTA_LENGTH):
            self._number(kind(text[start : start + DELTA_LENGTH]), None)

    def _number(self, event: Event, note: Note | None) -> None:
        entry = Entry(Record.of(self.progress.fold.last_id + 1, event), now_ms(), note)
        self.progress.apply(entry, event)
        self._entries.append(entry)


class Writer:
    def __init__(
        self,
        on_commit: Callable[[list[Append]], None],
        on_refusal: Callable[[Log], None],
        pause: Callable[[], float],
    ) -> None:
        self._on_commit = on_commit
        self._on_refusal = on_refusal
        self._pause = pause
        self._enlisted: list[Log] = []
        self._next_commit = asyncio.Event()
        self._wanted = asyncio.Event()

    def enlist(self, log: Log) -> asyncio.Event:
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
                    self._on_refusal(log)
                raise
            finally:
                this_commit.set()
            if pause := self._pause():
                await asyncio.sleep(pause)

    async def _commit(self, logs: list[Log]) -> None:
        # Logs from before a lost lease may still be here, and must not pass under the new one.
        by_lease: dict[UUID | None, dict[Log, Append]] = {}
        for log in logs:
            try:
                append = log.seal()
            except InvalidLog:
                logger.exception("session=%s Its producer broke the log's rules.", log.session.id)
                self._on_refusal(log)
                continue
            if not log.refused and (append.entries or append.closing):
                by_lease.setdefault(log.session.worker_id, {})[log] = append
        for worker_id, batch in by_lease.items():
            assert worker_id
            await self._store(worker_id, batch)

    async def _store(self, worker_id: UUID, batch: dict[Log, Append], in_doubt: bool = False) -> None:
        appends = list(batch.values())
        while True:
            try:
                await db.write_log(commit, worker_id, appends, in_doubt)
            except Unavailable:
                in_doubt = True
                await asyncio.sleep(db.RETRY_SECONDS)
            except Fenced:
                for log in batch:
                    self._on_refusal(log)
                return
            except Exception as error:
                await self._isolate(worker_id, batch, error, in_doubt)
                return
            else:
                self._on_commit(appends)
                return

    async def _isolate(
        self, worker_id: UUID, batch: dict[Log, Append], error: Exception, in_doubt: bool
    ) -> None:
        """One bad session, such as a deleted one, must not fail the others."""
        items = list(batch.items())
        if len(items) > 1:
            middle = len(items) // 2
            await self._store(worker_id, dict(items[:middle]), in_doubt)
            await self._store(worker_id, dict(items[middle:]), in_doubt)
            return
        log = items[0][0]
        # Only the type: a database's message may quote the row, and so the answer.
        logger.warning(
            "session=%s The database refused its events (%s).", log.session.id, type(error).__name__
        )
        self._on_refusal(log)
