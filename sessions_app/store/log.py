"""The one way to read logs, whether they are rows or packed, and the snapshots folded from them."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from ..errors import NotFound
from ..models import Event, Session
from ..protocol.answer import decode_answer
from ..protocol.events import TERMINAL_TYPES, Note, Record
from ..protocol.fold import Answer, Fold
from ..protocol.phases import LIVE_PHASES, Phase
from . import shared, sizes, sql
from .packs import Unpacked, following
from .shelves import EVENTS

SESSIONS_BYTES = 2**20  # read at once

# Only an ended log is packed, from its start: so if it has no rows, its last pack ends it.
_LAST = f"""
    SELECT number, type FROM (
        SELECT * FROM (
            SELECT number, type FROM {EVENTS.table} WHERE session_id = %s ORDER BY number DESC LIMIT 1
        ) loose
        UNION ALL SELECT max(number), NULL FROM {EVENTS.packs} WHERE session_id = %s
    ) last WHERE number IS NOT NULL AND NOT (SELECT pruned FROM {sql.table(Session)} WHERE id = %s)"""
_COUNT = (
    f"SELECT (SELECT count(*) FROM {EVENTS.table} WHERE session_id = %s)"
    f" + (SELECT coalesce(sum(length), 0) FROM {EVENTS.packs} WHERE session_id = %s)"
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


def newer(cursors: Mapping[UUID, int]) -> dict[UUID, Sequence[Record]]:
    """The page of events after each session's cursor."""
    return {
        session_id: page if isinstance(page, Unpacked) else [Record(*row[:3]) for row in page]
        for session_id, page in EVENTS.pages(cursors).items()
    }


def frames(records: Sequence[Record]) -> bytes:
    """As a stream sends them."""
    if isinstance(records, Unpacked):
        return records.frames()
    return "".join([record.frame for record in records]).encode()


def extent(session_id: UUID) -> Extent | None:
    """How far the log has come; None if it is pruned or deleted."""
    ends = sql.rows(_LAST, *[session_id.hex] * 3)
    return max(
        (Extent(number, kind is None or kind in TERMINAL_TYPES) for number, kind in ends), default=None
    )


def count(session_id: UUID) -> int:
    """Its stored events. A damaged log may have fewer than its last id says."""
    return int(sql.rows(_COUNT, session_id.hex, session_id.hex)[0][0])


def of_type(session_id: UUID, event_type: str) -> Iterator[Record]:
    """Its events of one type, in no fixed order."""
    rows = dict(Event.objects.filter(session=session_id, type=event_type).values_list("number", "data"))
    yield from (Record(number, event_type, data) for number, data in rows.items())
    cursor, page = 0, None
    while page := following(page) or EVENTS.packed({session_id: cursor}).get(session_id):
        yield from (record for record in page if record.type == event_type and record.id not in rows)
        cursor = page[-1].id


def readable(session_ids: Iterable[UUID]) -> set[UUID]:
    return set(Session.objects.filter(id__in=session_ids, pruned=False).values_list("id", flat=True))


def pages(session_id: UUID, after: int = 0) -> Iterator[Sequence[Record]]:
    """Like `entries`, for a reader that needs only the events."""
    records = None
    while records := following(records) or newer({session_id: after}).get(session_id):
        yield records
        after = records[-1].id


def entries(session_id: UUID, after: int = 0) -> Iterator[Entry]:
    """Read page by page, with no cursor left open: the caller may stop, or go on in another thread."""
    for number, event_type, data, at, note in EVENTS.rows(session_id, after):
        yield Entry(Record(number, event_type, data), at, _note(note))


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
