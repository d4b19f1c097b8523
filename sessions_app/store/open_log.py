"""A session's log and journal while this worker writes them."""

import asyncio
from typing import TYPE_CHECKING

import msgspec

from ..models import Session
from ..protocol.events import Delta, Event, Note, Record
from ..protocol.journal import JournalEntry
from ..protocol.phases import Phase
from ..protocol.text import byte_length, clean, clean_json
from .commit import Append
from .leases import LeaseLost
from .log import Entry, now_ms
from .progress import Progress

if TYPE_CHECKING:
    from .writer import Writer

BUFFER_BYTES = 2**18  # a run with more uncommitted bytes than this waits
DELTA_LENGTH = 4096  # bounds a page of events, and so what a stalled reader holds


def _cleaned[Shape: msgspec.Struct](value: Shape) -> Shape:
    fields = msgspec.structs.asdict(value)
    return msgspec.structs.replace(value, **{name: clean_json(field) for name, field in fields.items()})


class OpenLog:
    """Appending never waits, so a cancel cannot split or reorder it.

    Whatever is appended without an `await` in between is committed together.
    """

    def __init__(self, writer: Writer, session: Session, progress: Progress, claimed_by: str = "") -> None:
        self.session = session
        self.progress = progress
        self.closed = False  # ended, or waiting for a person: no more events may be appended
        self.said_bytes = progress.said_bytes
        self.refused = False  # the session is lost to this worker: nothing more is stored
        self.held_back: asyncio.Event | None = None  # while another transaction has locked one of its rows
        self.gathering: asyncio.Event | None = None  # see `gather`
        self._writer = writer
        self._signature = {"worker": claimed_by, "claimed_at": now_ms()} if claimed_by else None
        self._run: list[Delta] = []  # adjacent deltas of one type, to become one event
        self._entries: list[Entry] = []
        self._journal: list[tuple[int, str]] = []
        self._closing = self._keep_held = False
        self._buffered = 0
        self._next_commit: asyncio.Event | None = None
        self._last_commit: asyncio.Event | None = None

    def say(self, delta: Delta) -> None:
        if self._run and type(self._run[0]) is not type(delta):
            self._merge_run()
        size = byte_length(delta.delta)
        self.said_bytes += size
        self._buffered += size
        self._run.append(delta)
        self.enlist()

    @property
    def size(self) -> int:
        """The answer's bytes: its text, and its calls with their results."""
        return self.said_bytes + self.progress.other_bytes

    @property
    def full(self) -> bool:
        return self._buffered > BUFFER_BYTES

    def append(self, event: Event, note: Note | None = None) -> None:
        self._merge_run()
        self._number(_cleaned(event), note and _cleaned(note))
        self._buffered += len(self._entries[-1].record.data)
        self.enlist()

    def remember(self, entry: JournalEntry) -> int:
        """Append to the journal, and return the record's number. Its text must be clean."""
        self._journal.append(self.progress.journal.add(entry))
        self._buffered += len(self._journal[-1][1])
        self.enlist()
        return self._journal[-1][0]

    def settled(self) -> Progress:
        """The session's progress with all that was said so far."""
        self._merge_run()
        return self.progress

    def close(self, keep_held: bool = False) -> None:
        """Let go of the session with the next commit. It must have ended, or be waiting."""
        assert self.progress.fold.phase is not Phase.STREAMING
        self.closed = self._closing = True
        self._keep_held = keep_held
        self.enlist()

    async def committed(self) -> None:
        """Wait until all that was appended is stored; raise `LeaseLost` if it never will be."""
        if self.gathering:
            await self.gathering.wait()
        if self._last_commit:
            await self._last_commit.wait()
        if self.held_back:
            await self.held_back.wait()
        if self.refused:
            raise LeaseLost

    def gather(self) -> None:
        """Commit nothing until `release`, so that what comes in the next moment joins the same commit."""
        self.gathering = self.gathering or asyncio.Event()

    def release(self) -> None:
        if self.gathering:
            self.gathering.set()
            self.gathering = None
            self.enlist()

    def enlist(self) -> None:
        if not self._next_commit:
            self._last_commit = self._next_commit = self._writer.enlist(self)

    def seal(self) -> Append:
        """Hand the writer what is new."""
        self._merge_run(more_to_come=True)
        closing = self.progress if self._closing else None
        append = Append(self.session, self._entries, closing, self._journal, self._keep_held)
        self._entries, self._journal, self._closing = [], [], False
        self._buffered, self._next_commit = 0, None
        return append

    def unseal(self, append: Append) -> None:
        """Take back what the writer could not store yet."""
        self._entries[:0], self._journal[:0] = append.entries, append.journal
        self._closing |= bool(append.closing)
        self._buffered += sum(len(entry.record.data) for entry in append.entries)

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
        if self._signature:
            note, self._signature = msgspec.structs.replace(note or Note(), **self._signature), None
        entry = Entry(Record.of(self.progress.fold.last_id + 1, event), now_ms(), note)
        self.progress.apply(entry, event)
        self._entries.append(entry)
