"""A session's journal: reading it, and what its records add up to."""

from collections.abc import Iterator
from uuid import UUID

import msgspec

from ..protocol.events import Usage
from ..protocol.journal import Instructions, JournalEntry, Requested, Used, cost_of, decode_entry
from .shelves import JOURNAL


class Journal:
    """One session's records in memory, by their numbers."""

    def __init__(self) -> None:
        self.entries: dict[int, JournalEntry] = {}
        self.last_number = 0
        self.size = 0  # in bytes

    @classmethod
    def read(cls, session_id: UUID) -> Journal:
        """A record that only a later release knows is skipped."""
        journal = cls()
        for number, _, data, _, _ in JOURNAL.rows(session_id):
            journal.last_number, journal.size = number, journal.size + len(data)
            try:
                journal.entries[number] = decode_entry(data)
            except msgspec.ValidationError:
                continue
        return journal

    def add(self, entry: JournalEntry) -> tuple[int, str]:
        """Return its number, and its stored form."""
        data = msgspec.json.encode(entry).decode()
        self.last_number += 1
        self.size += len(data)
        self.entries[self.last_number] = entry
        return self.last_number, data

    def all[Kind: JournalEntry](self, kind: type[Kind]) -> Iterator[tuple[int, Kind]]:
        return ((number, entry) for number, entry in self.entries.items() if isinstance(entry, kind))

    @property
    def instructions(self) -> str | None:
        return next((entry.text for _, entry in self.all(Instructions)), None)

    @property
    def open_requests(self) -> dict[int, Requested]:
        closed = {used.of for _, used in self.all(Used)}
        return {number: request for number, request in self.all(Requested) if number not in closed}

    @property
    def usage(self) -> Usage | None:
        usages = [used.usage for _, used in self.all(Used) if used.usage]
        return sum(usages[1:], usages[0]) if usages else None

    @property
    def cost(self) -> float:
        requests = dict(self.all(Requested))
        return sum(cost_of(requests[used.of], used.usage) for _, used in self.all(Used) if used.usage)
