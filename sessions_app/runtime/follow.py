"""Reading a log from a cursor. Replay and live are one loop, so there is no seam between them."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from time import monotonic
from uuid import UUID

from ..conf import config
from ..errors import Refusal
from ..protocol.events import TERMINAL_TYPES, Record
from ..store import db, log
from ..store.log import Extent
from ..store.packs import following
from ..store.shelves import PAGE_BYTES, PAGE_EVENTS
from .tasks import forever, spawn
from .timing import IdleTimer, nap

TAIL_EVENTS = 16
TAIL_BYTES = 2**17
POLL_SECONDS = 0.08
LOOK_FOR_DELETED_SECONDS = 3


def checked_extent(session_id: UUID, cursor: int) -> Extent | None:
    """How far a log goes, or None at the end of an ended one. It refuses a cursor that cannot be read."""
    extent = log.extent(session_id)
    if not extent:
        raise Refusal(410, "pruned", "This session's events were pruned. Its snapshot still answers.")
    if cursor > extent.last_id:
        raise Refusal(
            409, "cursor_ahead", f"The cursor is beyond the log, which has {extent.last_id} events."
        )
    return None if extent == (cursor, True) else extent


def _size(records: Sequence[Record]) -> int:
    return sum([len(record.data) for record in records])


def _is_full(page: Sequence[Record]) -> bool:
    return page[-1].id % PAGE_EVENTS == 0 or _size(page) >= PAGE_BYTES // 4  # in characters


class Tail:
    """The newest committed events of one log, shared by its readers in this process."""

    def __init__(self, session_id: UUID, extent: Extent) -> None:
        self.session_id = session_id
        self.last_id, self.over = extent
        self.readers = 0
        self.produced_here = False
        self._waiting: list[asyncio.Future[None]] = []
        self._new_future = asyncio.get_running_loop().create_future
        self.quiet = IdleTimer(config().ping_seconds, self.wake_readers)
        self._records: list[Record] = []
        self._size = 0
        self._pages: dict[int, asyncio.Task[dict[UUID, Sequence[Record]]]] = {}

    def extend(self, records: list[Record]) -> None:
        if not records or records[-1].id <= self.last_id:
            return
        overlap = self.last_id + 1 - records[0].id
        if overlap < 0:
            self._forget()
        kept, fresh = self._records, records[overlap:] if overlap > 0 else records
        kept += fresh
        for record in fresh:
            self._size += len(record.data)
        while len(kept) > TAIL_EVENTS + len(fresh) or self._size > TAIL_BYTES:
            self._size -= len(kept.pop(0).data)
        self.last_id, self.over = records[-1].id, records[-1].type in TERMINAL_TYPES
        self.quiet.touch()
        self.wake_readers()

    def skip_to(self, extent: Extent) -> None:
        self._forget()
        self.last_id, self.over = extent
        self.wake_readers()

    def _forget(self) -> None:
        self._records, self._size = [], 0

    def change(self) -> asyncio.Future[None]:
        """What a reader awaits. An `asyncio.Event` would do the same, more slowly."""
        self._waiting.append(woken := self._new_future())
        return woken

    def wake_readers(self) -> None:
        for woken in self._waiting:
            if not woken.cancelled():
                woken.set_result(None)
        self._waiting.clear()

    def recent(self, cursor: int) -> list[Record]:
        """The events after the cursor, if memory reaches back that far."""
        behind = self.last_id - cursor
        return self._records[-behind:] if behind <= len(self._records) else []

    async def page(self, cursor: int) -> Sequence[Record]:
        """Events after the cursor from the table. Readers at the same cursor share the read."""
        while True:
            shared = self._pages.get(cursor)
            reading = shared or self._read_page(cursor)
            records = (await asyncio.shield(reading)).get(self.session_id, [])
            # Another reader's query may have run before these events were committed.
            if records or not shared:
                return records

    def _read_page(self, start: int) -> asyncio.Task[dict[UUID, Sequence[Record]]]:
        async def read() -> dict[UUID, Sequence[Record]]:
            try:
                return await db.read_log(log.newer, {self.session_id: start})
            finally:
                del self._pages[start]

        self._pages[start] = spawn(read(), "read a page")
        return self._pages[start]


class Tails:
    """Fed by this process's writer, and by one poll for all logs that are written elsewhere."""

    def __init__(self) -> None:
        self._tails: dict[UUID, Tail] = {}
        self._polled: set[Tail] = set()
        self._poller: asyncio.Task[None] | None = None
        self._poll_now = asyncio.Event()
        self._looked_for_deleted = monotonic()

    async def open(self, session_id: UUID, cursor: int) -> AsyncGenerator[Sequence[Record]] | None:
        """Check the cursor and `follow` it, or return None at the end of an ended log."""
        extent = await db.read(checked_extent, session_id, cursor)
        return extent and self.follow(session_id, cursor, extent)

    async def follow(self, session_id: UUID, cursor: int, extent: Extent) -> AsyncGenerator[Sequence[Record]]:
        """Yield the events after the cursor in batches, and an empty batch when the log is quiet.

        It ends after the terminal event, or early if the log is deleted.
        """
        tail = self._tail(session_id, extent)
        tail.readers += 1
        self._review(tail)
        records: Sequence[Record] = []
        try:
            while True:
                if cursor < tail.last_id:
                    records = following(records) or tail.recent(cursor) or await tail.page(cursor)
                    if not records:
                        return
                    cursor = records[-1].id
                    yield records
                elif tail.over:
                    return
                else:
                    await tail.change()
                    if cursor >= tail.last_id and not tail.over:
                        yield []
        finally:
            tail.readers -= 1
            self._review(tail)

    def begin_producing(self, session_id: UUID, last: Record) -> Tail:
        tail = self._tail(session_id, Extent(last.id - 1, False))
        tail.extend([last])
        tail.produced_here = True
        self._review(tail)
        return tail

    def end_producing(self, tail: Tail) -> None:
        tail.produced_here = False
        self._review(tail)

    def publish(self, session_id: UUID, records: list[Record]) -> None:
        if tail := self._tails.get(session_id):
            tail.extend(records)

    def hint(self, session_ids: Iterable[str]) -> None:
        if self._polled and not {str(tail.session_id) for tail in self._polled}.isdisjoint(session_ids):
            self._poll_now.set()

    def _tail(self, session_id: UUID, extent: Extent) -> Tail:
        tail = self._tails.get(session_id)
        if not tail:
            tail = self._tails[session_id] = Tail(session_id, extent)
        elif tail.last_id < extent.last_id:
            tail.skip_to(extent)
        return tail

    def _review(self, tail: Tail) -> None:
        """Poll for a tail, and keep it at all, only while that is of use."""
        if tail.readers and not tail.produced_here and not tail.over:
            self._polled.add(tail)
        else:
            self._polled.discard(tail)
        if not tail.readers and not tail.produced_here:
            tail.quiet.cancel()
            del self._tails[tail.session_id]
        if self._polled and not self._poller:
            self._poller = spawn(forever(self._poll), "poll logs")
        elif self._poller and not self._polled:
            self._poller.cancel()
            self._poller = None

    async def _poll(self) -> None:
        began = monotonic()
        tails = {tail.session_id: tail for tail in self._polled}
        found = await db.read_log(log.newer, {key: tail.last_id for key, tail in tails.items()})
        for session_id, records in found.items():
            tails[session_id].extend(list(records))
        if began - self._looked_for_deleted > LOOK_FOR_DELETED_SECONDS:
            self._looked_for_deleted = began
            for session_id in tails.keys() - await db.read_log(log.readable, list(tails)):
                tails[session_id].over = True
                tails[session_id].wake_readers()
        if not any(map(_is_full, found.values())):
            await nap(self._poll_now, began + POLL_SECONDS - monotonic())
