"""All that a worker knows of a session, derived from its log and its journal alone."""

from collections.abc import Iterable
from typing import Self
from uuid import UUID

import msgspec

from ..protocol.events import Delta, Event, Note, Record, Start
from ..protocol.fold import Fold
from ..protocol.phases import Phase
from ..protocol.text import byte_length
from . import log
from .journal import Journal
from .log import Entry


class Progress:
    """The fold and the journal of one session, with the sizes and times that limits and usage need."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.fold = Fold()
        self.journal = Journal()
        self.notes: dict[int, Note] = {}
        self.damaged = False
        self.freed_next = False  # its ending let a queued session go next
        self.last_record = Record.of(1, Start(""))  # stands in if even that event is lost
        self.last_at = 0
        self.active_ms = 0  # since the start, less the waits for a person or a worker
        self.first_token_ms: int | None = None
        self.said_bytes = 0  # of all deltas, withdrawn ones too; while it is written, see `OpenLog`
        self.other_bytes = 0  # of the other events
        for entry in entries:
            self.apply(entry, entry.record.event)

    @classmethod
    def read(cls, session_id: UUID) -> Self:
        """What cannot be read is skipped, and makes it `damaged`."""
        progress = cls()
        for entry in log.entries(session_id):
            waited = progress.fold.phase is Phase.WAITING
            progress.damaged |= not progress.fold.salvage(entry.record)
            is_delta = entry.record.type.endswith("_delta")
            progress._count(entry, waited, is_delta)
            if is_delta and not progress.damaged and isinstance(event := entry.record.event, Delta):
                progress.said_bytes += byte_length(event.delta)
        if not progress.fold.last_id:
            progress.fold.last_id, progress.damaged = 1, True
        try:
            progress.journal = Journal.read(session_id)
        except msgspec.DecodeError:
            progress.damaged = True
        return progress

    def apply(self, entry: Entry, event: Event) -> None:
        waited = self.fold.phase is Phase.WAITING
        self.fold.apply(entry.record.id, event)
        self._count(entry, waited, isinstance(event, Delta))

    def _count(self, entry: Entry, waited: bool, is_delta: bool) -> None:
        record, at, note = entry
        if self.last_at and not waited:
            self.active_ms += max(0, at - (max(self.last_at, note.claimed_at) if note else self.last_at))
        self.last_record, self.last_at = record, at
        if not is_delta:
            self.other_bytes += byte_length(record.data)
        elif self.first_token_ms is None:
            self.first_token_ms = self.active_ms
        if note:
            self.notes[record.id] = note
