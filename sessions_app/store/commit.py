"""The one transaction that appends to logs, for any number of sessions."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Model
from django.utils import timezone

from ..errors import Locked, Unavailable
from ..models import Conversation, Decision, Event, JournalRecord, Session, UsageRecord
from ..protocol.events import Usage
from ..protocol.phases import Phase, Trigger, advance
from . import db, leases, outages, sql
from .log import Entry
from .progress import Progress
from .shelves import EVENTS, JOURNAL


def _insert_statement(model: type[Model], **types: str) -> str:
    """One statement with one parameter whatever the batch's size.

    So it is prepared once, and the thread gives up the interpreter lock once.
    """
    columns = [
        f"json_extract(value, '$[{index}]')" if db.SQLITE else f"(value->>{index})::{kind}"
        for index, kind in enumerate(types.values())
    ]
    source = "json_each(%s)" if db.SQLITE else "jsonb_array_elements(%s::jsonb)"
    return f"INSERT INTO {sql.table(model)} ({', '.join(types)}) SELECT {', '.join(columns)} FROM {source}"


_INSERT_EVENTS = _insert_statement(
    Event, session_id="uuid", number="int", at="bigint", type="text", data="text", note="text"
)
_INSERT_RECORDS = _insert_statement(JournalRecord, session_id="uuid", number="int", data="text")
# Every answer waits while the writer does, so it leaves a session whose row is locked for later.
_IMPATIENCE = "SET LOCAL lock_timeout = '20ms'"
_FREE_NEXT = (
    f"UPDATE {sql.table(Session)} SET free = true WHERE phase = '{Phase.QUEUED}' AND id = (SELECT id"
    f" FROM {sql.table(Session)} WHERE conversation_id = %s AND ended_at IS NULL ORDER BY number LIMIT 1)"
)


class Append(NamedTuple):
    session: Session
    entries: list[Entry]
    # Set if the worker lets go of the session with this commit: it has ended, or waits for a person.
    closing: Progress | None = None
    journal: Sequence[tuple[int, str]] = ()
    keep_held: bool = False  # though it has ended: the assistant's `finished` is still to run


def insert(appends: list[Append]) -> None:
    encode = msgspec.json.encode
    events = [
        (
            append.session.hex_id,
            record.id,
            at,
            record.type,
            record.data,
            encode(note).decode() if note else "",
        )
        for append in appends
        for record, at, note in append.entries
    ]
    records = [(append.session.hex_id, *record) for append in appends for record in append.journal]
    for statement, rows in ((_INSERT_EVENTS, events), (_INSERT_RECORDS, records)):
        if rows:
            sql.execute(statement, encode(rows).decode())


def commit(worker_id: UUID, appends: list[Append], in_doubt: bool) -> None:
    """`in_doubt` says that an earlier try may have been committed without our hearing of it."""
    with db.transaction():
        try:
            with outages.refusing():
                leases.fence(worker_id, alone=in_doubt)  # the server may still be busy with that try
        except Locked:  # which would blame one of the sessions
            raise Unavailable from None
        if in_doubt:
            appends = [append for append in appends if not _was_committed(append)]
        if not db.SQLITE:
            sql.execute(_IMPATIENCE)
        insert(appends)
        for append in appends:
            if append.closing:
                _close(append.session, append.closing, append.keep_held)


def _was_committed(append: Append) -> bool:
    # Under a lease that still holds, nobody else can have written the first of these rows.
    session = append.session
    if append.entries:
        return bool(EVENTS.pages({session.id: append.entries[0].record.id - 1}))
    if append.journal:
        return bool(JOURNAL.pages({session.id: append.journal[0][0] - 1}))
    return not Session.objects.filter(id=session.id, worker=session.worker_id).exists()


def _close(session: Session, progress: Progress, keep_held: bool) -> None:
    # The conversation before its session, as in a create, or the two could deadlock.
    sql.update(Conversation, {"id": session.conversation_id}, updated_at=timezone.now())
    if progress.fold.phase is Phase.WAITING:
        _park(session, progress)
    else:
        _end(session, progress, keep_held)
        sql.insert(_usage_record(session, progress))


def _park(session: Session, progress: Progress) -> None:
    held = Session.objects.filter(id=session.id, epoch=session.epoch)
    phase = held.select_for_update().values_list("phase", flat=True).first()
    if phase is None:
        raise leases.LeaseLost
    # A cancel or a decision that the run has not seen must outlive it.
    fold = progress.fold
    awaited = [call.tool_call_id for call in fold.open_calls] + [
        each.request_id for each in fold.open_questions
    ]
    free = phase == Phase.CANCELLING or Decision.objects.filter(session=session, call_id__in=awaited).exists()
    usage = progress.journal.usage or Usage(0, 0)
    tokens = usage.input_tokens + usage.output_tokens
    held.update(
        worker=None, free=free, decided=False, phase=advance(Phase(phase), Trigger.WAIT), tokens=tokens
    )


def _end(session: Session, progress: Progress, keep_held: bool) -> None:
    answer = progress.fold.answer
    ending = {
        "phase": answer.phase,
        "ended_at": timezone.now(),
        "last_event_id": progress.fold.last_id,
        "text": answer.text,
        "answer": msgspec.json.encode(answer).decode(),
        "notes": msgspec.json.encode(progress.notes).decode(),
    }
    held = {"id": session.id, "epoch": session.epoch}
    if not sql.update(Session, held, worker_id=session.worker_id if keep_held else None, **ending):
        raise leases.LeaseLost
    progress.freed_next = bool(sql.execute(_FREE_NEXT, session.conversation_id.hex))
    for field, value in ending.items():
        setattr(session, field, value)


def _usage_record(session: Session, progress: Progress) -> UsageRecord:
    answer = progress.fold.answer
    usage = answer.usage or Usage(0, 0)
    return UsageRecord(
        session_id=session.id,
        owner_id=session.owner_id,
        guest=session.guest,
        background=session.background,
        scope=session.conversation.scope,
        assistant=session.assistant,
        model=session.model,
        phase=answer.phase,
        started_at=session.created_at,
        first_token_ms=progress.first_token_ms,
        duration_ms=progress.active_ms,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        estimated=usage.estimated,
        cost=progress.journal.cost,
        recoveries=answer.recoveries + answer.resumptions,
        reason=(answer.error.code if answer.error else answer.finish_reason or "")[:64],
    )
