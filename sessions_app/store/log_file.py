"""An exported log: JSON lines, of which the first is the session and each other one an event."""

import io
import json
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any
from uuid import UUID

import msgspec

from ..protocol.events import Note, Record
from . import log
from .log import Entry
from .packs import UNREADABLE
from .recording import Recording, row_of


class DamagedFile(ValueError):
    pass


class _Header(msgspec.Struct, rename="camel"):
    session: dict[str, Any]
    events: int


class _Envelope(msgspec.Struct):
    """What a line holds beside its event's own fields."""

    id: Annotated[str, msgspec.Meta(pattern=r"^[1-9][0-9]{0,9}\Z")]
    type: Annotated[str, msgspec.Meta(pattern=r"^\w+\Z")]
    at: Annotated[int, msgspec.Meta(ge=0, lt=2**44)] = 0
    worker: str = ""


def lines(session_id: UUID) -> Iterator[str]:
    """Read as they are asked for. Raises `Session.DoesNotExist` before the first."""
    count = log.count(session_id)  # before the row, which then is not behind the log
    row = row_of(session_id)
    if row["lastEventId"]:
        count = log.count(session_id)
    yield msgspec.json.encode(_Header(row, count)).decode() + "\n"
    for entry in islice(log.entries(session_id), count):
        yield timed_json(entry) + "\n"


def timed_json(entry: Entry) -> str:
    """The event's frame, with its time. Of its note, only the worker's name leaves the database."""
    record, at, note = entry
    worker = f',"worker":{json.dumps(note.worker)}' if note and note.worker else ""
    return f'{readable(record).json[:-1]},"at":{at}{worker}}}'


def readable(record: Record) -> Record:
    """The record, or if it is damaged, one that holds what was stored as a string."""
    try:
        record.event  # noqa: B018
    except msgspec.DecodeError:
        data = msgspec.json.encode({"type": UNREADABLE, "stored": record.data})
        return Record(record.id, UNREADABLE, data.decode())
    return record


def parse(content: bytes) -> Recording:
    """Read an export, or the bare frames of `replay_session --format jsonl`."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise DamagedFile(f"it is not Unicode text ({error.reason} at byte {error.start})") from None
    recording, promised, gap = Recording(), None, ""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            fields = msgspec.json.decode(line.strip(), type=dict[str, Any])
            if "session" in fields and promised is None and not recording.entries:
                header = msgspec.convert(fields, _Header)
                recording.session, promised = header.session, header.events
                continue
            entry = _entry(fields)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise DamagedFile(f"line {number}: {error}") from None
        if recording.entries and entry.record.id != recording.last_id + 1:
            gap = gap or f"line {number}: event {entry.record.id} follows event {recording.last_id}"
            if entry.record.id <= recording.last_id:
                raise DamagedFile(gap)
        recording.entries.append(entry)
    # With as many events as it promised, the file is whole, and any gap is the stored log's own.
    if promised != len(recording.entries) and (gap or promised is not None):
        raise DamagedFile(gap or f"it holds {len(recording.entries)} of its {promised} events")
    if not recording.entries and not recording.pruned:
        raise DamagedFile("it holds no events")
    return recording


def _entry(fields: dict[str, Any]) -> Entry:
    envelope = msgspec.convert(fields, _Envelope)
    own = {name: value for name, value in fields.items() if name not in ("id", "at", "worker")}
    record = Record(int(envelope.id), envelope.type, msgspec.json.encode(own).decode())
    return Entry(record, envelope.at, Note(envelope.worker) if envelope.worker else None)
