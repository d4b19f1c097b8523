"""A session's log as one value: read from the database, exported to a file, and read back anywhere."""

import io
import json
from collections.abc import Iterator
from typing import Annotated, Any, Self

import msgspec
from django.db.models import QuerySet

from ..models import Conversation, Session
from ..protocol.events import TERMINAL_TYPES, Note, Record
from ..protocol.fold import Answer
from . import log
from .log import Entry


class DamagedFile(ValueError):
    pass


def undeleted_sessions() -> QuerySet[Session]:
    """Everyone's sessions, without those of conversations that wait to be purged."""
    return Session.objects.exclude(conversation__in=Conversation.objects.filter(hidden=True))


class _Header(msgspec.Struct, rename="camel"):
    """The first line of an export."""

    session: dict[str, Any]
    events: int


class _Envelope(msgspec.Struct):
    """What a line of an export holds beside its event's own fields."""

    id: Annotated[str, msgspec.Meta(pattern=r"^[1-9][0-9]{0,9}\Z")]
    type: Annotated[str, msgspec.Meta(pattern=r"^\w+\Z")]
    at: Annotated[int, msgspec.Meta(ge=0, lt=2**44)] = 0
    worker: str = ""


class Recording(msgspec.Struct):
    entries: list[Entry] = []
    # The session's row, in a snapshot's names. Once it has ended, `answer` is its saved fold.
    session: dict[str, Any] = {}

    @property
    def last_id(self) -> int:
        return self.entries[-1].record.id if self.entries else 0

    @property
    def ended(self) -> bool:
        return bool(self.entries) and self.entries[-1].record.type in TERMINAL_TYPES

    @property
    def pruned(self) -> bool:
        return bool(self.session.get("pruned")) and not self.ended  # it may have been read just before

    @property
    def saved_answer(self) -> Answer | None:
        saved = self.session.get("answer")
        return msgspec.json.decode(saved, type=Answer) if saved else None

    def catch_up(self, session_id: Any) -> None:
        """Read what is new in the database. Raises `Session.DoesNotExist`."""
        # The row is read between two reads of the log, so it is neither behind the log nor ahead of it.
        self.entries += log.entries(session_id, self.last_id)
        row = undeleted_sessions().defer("notes").get(id=session_id)
        if row.ended_at:
            self.entries += log.entries(session_id, self.last_id)
        self.session = {
            "id": str(row.id),
            "conversationId": str(row.conversation_id),
            "createdAt": row.created_at.isoformat(),
            "model": row.model,
            "phase": row.phase,
            "lastEventId": row.last_event_id and str(row.last_event_id),
            "pruned": row.pruned,
            "prompt": row.prompt,
            "text": row.text,
            "answer": row.answer,
        }

    @classmethod
    def of(cls, session_id: Any) -> Self:
        recording = cls()
        recording.catch_up(session_id)
        return recording

    def export(self) -> Iterator[str]:
        """JSON lines. Of the notes, only the worker's name leaves the database."""
        yield msgspec.json.encode(_Header(self.session, len(self.entries))).decode() + "\n"
        for entry in self.entries:
            yield timed_json(entry) + "\n"

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read an export, or the bare frames of `replay_session --format jsonl`."""
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            raise DamagedFile(f"it is not Unicode text ({error.reason} at byte {error.start})") from None
        recording, promised = cls(), None
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if not line.strip():
                continue
            try:
                fields = msgspec.json.decode(line.strip(), type=dict[str, Any])
                if "session" in fields and promised is None and not recording.entries:
                    header = msgspec.convert(fields, _Header)
                    recording.session, promised = header.session, header.events
                else:
                    recording._append(fields)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise DamagedFile(f"line {number}: {error}") from None
        if promised not in (None, len(recording.entries)):
            raise DamagedFile(f"it holds {len(recording.entries)} of its {promised} events")
        if not recording.entries and not recording.pruned:
            raise DamagedFile("it holds no events")
        return recording

    def _append(self, fields: dict[str, Any]) -> None:
        envelope = msgspec.convert(fields, _Envelope)
        if self.entries and int(envelope.id) != self.last_id + 1:
            raise ValueError(f"event {envelope.id} follows event {self.last_id}")
        own = {name: value for name, value in fields.items() if name not in ("id", "at", "worker")}
        record = Record(int(envelope.id), envelope.type, msgspec.json.encode(own).decode())
        self.entries.append(Entry(record, envelope.at, Note(envelope.worker) if envelope.worker else None))


def timed_json(entry: Entry) -> str:
    """The event's frame, with its time and, where the log names one, its worker."""
    record, at, note = entry
    worker = f',"worker":{json.dumps(note.worker)}' if note and note.worker else ""
    return f'{record.json[:-1]},"at":{at}{worker}}}'
