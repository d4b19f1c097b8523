"""Reading logs, and the snapshots folded from them."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from ..errors import NotFound
from ..models import Event, Session
from ..protocol.answer import decode_answer
from ..protocol.events import TERMINAL_TYPES, Note, Record
from ..protocol.fold import Answer, Fold
from ..protocol.phases import LIVE_PHASES, Phase
from . import db, shared, sizes, sql

PAGE_EVENTS = 256
PAGE_BYTES = 2**17
SESSIONS_BYTES = 2**20  # read at once

_EVENTS = sql.table(Event)
_WANTED = (
    "SELECT json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS cursor FROM json_each(%s)"
    if db.SQLITE
    else "SELECT (value->>0)::uuid AS id, (value->>1)::int AS cursor FROM jsonb_array_elements(%s::jsonb)"
)
# A page for each cursor: the events up to the next multiple of PAGE_EVENTS, and no more once they hold
# PAGE_BYTES. So readers that began at different cursors soon ask for the same pages.
_PAGES_BY_WINDOW = f"""
    SELECT {{columns}} FROM ({_WANTED}) wanted, LATERAL (
        SELECT *, sum(size) OVER (ORDER BY number ROWS UNBOUNDED PRECEDING) - size AS before FROM (
            SELECT *, {sizes.of("data", "note")} AS size FROM {_EVENTS}
            WHERE session_id = wanted.id AND number > cursor
            ORDER BY number LIMIT {{events}} - cursor %% {{events}}
        ) later
    ) page WHERE before < {{size}} ORDER BY number"""
# SQLite reads a value to measure it, so it must walk along the log and stop in time: in strides while
# the events are small, and otherwise one by one. It gives one row, because each row that is fetched
# makes the thread queue for the interpreter again.
_STEP = "min(last, reached + CASE WHEN size < 1024 * (reached - cursor) THEN 16 ELSE 1 END)"
_PAGES_BY_WALK = f"""
    WITH RECURSIVE walk (id, cursor, last, reached, size) AS (
        SELECT id, before, before - before %% {{events}} + {{events}}, before, 0 FROM (
            SELECT id, (
                SELECT min(number) - 1 FROM {_EVENTS} WHERE session_id = id AND number > cursor
            ) AS before FROM ({_WANTED})
        )
        UNION ALL
        SELECT id, cursor, last, {_STEP}, size + (
            SELECT sum({sizes.of("data", "note")}) FROM {_EVENTS}
            WHERE session_id = id AND number > reached AND number <= {_STEP}
        ) FROM walk WHERE reached < last AND size < {{size}}
    )
    SELECT json_group_array(json_array({{columns}}))
    FROM (SELECT id, cursor, max(reached) AS reached FROM walk GROUP BY id) CROSS JOIN {_EVENTS}
    WHERE session_id = id AND number > cursor AND number <= reached"""
_PAGES = _PAGES_BY_WALK if db.SQLITE else _PAGES_BY_WINDOW
_LAST = (
    f"SELECT number, type FROM {_EVENTS} WHERE session_id = %s AND NOT"
    f" (SELECT pruned FROM {sql.table(Session)} WHERE id = %s) ORDER BY number DESC LIMIT 1"
)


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


def _pages(cursors: Mapping[UUID, int], columns: str) -> Sequence[Sequence[Any]]:
    wanted = msgspec.json.encode([(session_id.hex, cursor) for session_id, cursor in cursors.items()])
    rows = sql.rows(_PAGES.format(columns=columns, events=PAGE_EVENTS, size=PAGE_BYTES), wanted.decode())
    return msgspec.json.decode(rows[0][0], type=list[list[Any]]) if db.SQLITE else rows


def newer(cursors: Mapping[UUID, int]) -> dict[UUID, list[Record]]:
    """The page of events after each session's cursor, in one query."""
    rows = _pages(cursors, "session_id, number, type, data")
    found: dict[UUID | str, list[Record]] = {}
    for session_id, number, event_type, data in rows:
        found.setdefault(session_id, []).append(Record(number, event_type, data))
    return {db.as_uuid(session_id): _trimmed(records) for session_id, records in found.items()}


def _trimmed(records: list[Record]) -> list[Record]:
    """A stride may have ended among large events."""
    totals = list(accumulate([len(record.data) for record in records]))
    return records[: bisect_left(totals, PAGE_BYTES) + 1]


def extent(session_id: UUID) -> Extent | None:
    """How far the log has come; None if it is pruned or deleted."""
    last = sql.rows(_LAST, session_id.hex, session_id.hex)
    return Extent(last[0][0], last[0][1] in TERMINAL_TYPES) if last else None


def readable(session_ids: Iterable[UUID]) -> set[UUID]:
    return set(Session.objects.filter(id__in=session_ids, pruned=False).values_list("id", flat=True))


def pages(session_id: UUID, after: int = 0) -> Iterator[list[Record]]:
    """Like `entries`, for a reader that needs only the events."""
    while records := newer({session_id: after}).get(session_id):
        yield records
        after = records[-1].id


def entries(session_id: UUID, after: int = 0) -> Iterator[Entry]:
    """Read page by page, with no cursor left open: the caller may stop, or go on in another thread."""
    while rows := _pages({session_id: after}, "number, type, data, at, note"):
        for number, event_type, data, at, note in rows:
            yield Entry(Record(number, event_type, data), at, _note(note))
        after = rows[-1][0]


def _note(stored: str) -> Note | None:
    try:
        return msgspec.json.decode(stored, type=Note) if stored else None
    except msgspec.DecodeError:  # the event itself is still of use
        return None


def sessions(session_ids: Sequence[UUID]) -> Iterator[Session]:
    """These sessions in turn, with only a few in memory at a time."""
    for batch in sizes.session_batches(session_ids, SESSIONS_BYTES):
        found = Session.objects.defer("text", "notes").in_bulk(batch)
        if len(found) < len(batch):  # purged meanwhile
            raise NotFound("conversation")
        yield from map(found.pop, batch)


def answer_of(session: Session) -> Answer:
    """The saved fold of an ended session, or the fold of a live one's log as it is now."""
    if session.answer:
        return decode_answer(session.answer)
    with shared.reading(session.id, Fold) as reading:
        fold = reading.state
        for records in pages(session.id, fold.last_id):
            reading.count(records)
            for record in records:
                fold.salvage(record)
        answer = fold.copy_of_answer()
    # The log does not tell of these two phases: only the row does.
    if (session.phase == Phase.CANCELLING and answer.phase in LIVE_PHASES) or (
        session.phase == Phase.QUEUED and answer.last_event_id == "1"
    ):
        answer.phase = Phase(session.phase)
    return answer


def snapshot(session: Session) -> dict[str, Any]:
    answer = answer_of(session)
    return {
        "id": str(session.id),
        "conversationId": str(session.conversation_id),
        "parentId": session.parent_id and str(session.parent_id),
        "prompt": session.prompt,
        "files": msgspec.to_builtins(session.asked.files),
        "model": session.model,
        "assistant": session.assistant or None,
        "createdAt": session.created_at.isoformat(),
        "feedback": session.feedback,
        "text": answer.text,
        **msgspec.to_builtins(answer),
    }
