"""All that a producer knows of its session, derived from the log alone."""

from collections.abc import Iterable

from ..protocol.events import Delta, Event, Note
from ..protocol.fold import Fold
from ..protocol.phases import Phase
from .log import Entry


class Progress:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.fold = Fold()
        self.notes: dict[int, Note] = {}
        self.last_at = 0
        self.active_ms = 0  # since the start, less the time spent waiting for approvals
        self.first_token_ms: int | None = None
        for entry in entries:
            self.apply(entry, entry.record.event)

    def apply(self, entry: Entry, event: Event) -> None:
        record, at, note = entry
        active_ms = self.active_ms_at(at)
        self.fold.apply(record.id, event)
        self.last_record = record
        self.active_ms, self.last_at = active_ms, at
        if self.first_token_ms is None and isinstance(event, Delta):
            self.first_token_ms = active_ms
        if note:
            self.notes[record.id] = note

    def active_ms_at(self, now: int) -> int:
        if not self.last_at or self.fold.phase is Phase.WAITING:
            return self.active_ms
        return self.active_ms + max(0, now - self.last_at)
