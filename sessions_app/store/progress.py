"""All that a producer knows of its session, derived from the log alone."""

from collections.abc import Iterable
from typing import Self
from uuid import UUID

from ..protocol.events import Delta, Event, Note, Recovered, ToolEvent, Usage
from ..protocol.fold import Fold
from ..protocol.phases import Phase
from ..protocol.text import byte_length
from . import log
from .log import Entry


class Progress:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.fold = Fold()
        self.notes: dict[int, Note] = {}
        self.last_at = 0
        self.active_ms = 0  # since the start, less the waits for an approval or a new worker
        self.tool_bytes = 0
        self.first_token_ms: int | None = None
        for entry in entries:
            self.apply(entry, entry.record.event)

    @classmethod
    def read(cls, session_id: UUID) -> Self:
        return cls(log.entries(session_id))

    def apply(self, entry: Entry, event: Event) -> None:
        record, at, note = entry
        if self.last_at and self.fold.phase is not Phase.WAITING and type(event) is not Recovered:
            self.active_ms += max(0, at - self.last_at)
        self.fold.apply(record.id, event)
        self.last_record, self.last_at = record, at
        if self.first_token_ms is None and isinstance(event, Delta):
            self.first_token_ms = self.active_ms
        if isinstance(event, ToolEvent):
            self.tool_bytes += byte_length(record.data)
        if note:
            self.notes[record.id] = note

    @property
    def step_usages(self) -> list[Usage]:
        """Of the model steps that ended in calls."""
        return [note.step_usage for note in self.notes.values() if note.step_usage]
