"""Reading logs, and the snapshots folded from them."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from ..models import Event, Session
from ..protocol.answer import decode_answer
from ..protocol.events import TERMINAL_TYPES, Note, Record
from ..protocol.fold import Answer, Fold
from ..protocol.phases import LIVE_PHASES, Phase
from . import db, sql

_EVENTS = sql.table(Event)
_WANTED = (
    "SELECT json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS cursor FROM json_each(%s)"
    if db.SQLITE
    else "SELECT (value->>0)::uuid AS id, (value->>1)::int AS cursor FROM jsonb_array_elements(%s::jsonb)"
)
_AFTER_CURSOR = "session_id = wanted.id AND number > wanted.cursor AND number <= wanted.cursor + %s"
# CROSS JOIN fixes SQLite's join order, and OFFSET 0 does PostgreSQL's: one index probe a session.
_NEWER = (
    f"SELECT session_id, number, event.type, data FROM ({_WANTED}) wanted CROSS JOIN {_EVENTS} event"
    f" WHERE {_AFTER_CURSOR}"
    if db.SQLITE
    else f"SELECT session_id, number, type, data FROM ({_WANTED}) wanted, LATERAL (SELECT * FROM {_EVENTS}"
    f" WHERE {_AFTER_CURSOR} OFFSET 0) event"
)
_LAST = f"SELECT number, type FROM {_EVENTS} WHERE session_id = %s ORDER BY number DESC LIMIT 1"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Entry(NamedTuple):
    """An event with all that is stored beside it."""

    record: Record
    at: int
    note: Note | None


class Extent(NamedTuple):
    last_id: int
    ended: bool


def newer(cursors: Mapping[UUID, int], most: int) -> dict[UUID, list[Record]]:
    """Up to `most` events after each session's cursor, in one query."""
    wanted = msgspec.json.encode([(session_id.hex, cursor) for session_id, cursor in cursors.items()])
    rows = sql.rows(f"{_NEWER} ORDER BY number", wanted.decode(), most)
    found: dict[UUID | str, list[Record]] = {}
    for session_id, number, event_type, data in rows:
        found.setdefault(session_id, []).append(Record(number, event_type, data))
    return {db.as_uuid(session_id): records for session_id, records in found.items()}


def extent(session_id: UUID) -> Extent | None:
    """How far the log has come; None if it is pruned or deleted."""
    last = sql.rows(_LAST, session_id.hex)
    return Extent(last[0][0], last[0][1] in TERMINAL_TYPES) if last else None


def readable(session_ids: Iterable[UUID]) -> set[UUID]:
    return set(Session.objects.filter(id__in=session_ids, pruned=False).values_list("id", flat=True))


def entries(session_id: UUID, after: int = 0) -> Iterator[Entry]:
    rows = Event.objects.filter(session=session_id, number__gt=after).order_by("number")
    for number, event_type, data, at, note in rows.values_list("number", "type", "data", "at", "note"):
        yield Entry(
            Record(number, event_type, data), at, msgspec.json.decode(note, type=Note) if note else None
        )


def answer_of(session: Session) -> Answer:
    """The saved fold of an ended session, or the fold of a live one's log as it is now."""
    if session.answer:
        return decode_answer(session.answer)
    fold = Fold()
    for entry in entries(session.id):
        fold.salvage(entry.record)
    # The log does not tell of these two phases: only the row does.
    if (session.phase == Phase.CANCELLING and fold.phase in LIVE_PHASES) or (
        session.phase == Phase.QUEUED and fold.last_id == 1
    ):
        fold.answer.phase = Phase(session.phase)
    return fold.answer


def snapshot(session: Session) -> dict[str, Any]:
    answer = answer_of(session)
    return {
        "id": str(session.id),
        "conversationId": str(session.conversation_id),
        "parentId": session.parent_id and str(session.parent_id),
        "prompt": session.prompt,
        "model": session.model,
        "assistant": session.assistant or None,
        "createdAt": session.created_at.isoformat(),
        "text": answer.text,
        **msgspec.to_builtins(answer),
    }
