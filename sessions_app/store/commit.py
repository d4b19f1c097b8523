"""The one transaction that appends to logs, for any number of sessions."""

from typing import NamedTuple
from uuid import UUID

import msgspec
from django.utils import timezone

from ..conf import config
from ..models import Conversation, Decision, Event, Session, UsageRecord
from ..protocol.events import Error, Record, Start, Usage
from ..protocol.phases import Phase, Trigger, advance
from . import db, leases, sql
from .log import Entry, extent, now_ms
from .progress import Progress

# One statement with one parameter whatever the batch's size: it is prepared once, and the
# thread gives up the interpreter lock once.
_INSERT = f"INSERT INTO {sql.table(Event)} (session_id, number, at, type, data, note) SELECT " + (
    ", ".join(f"json_extract(value, '$[{column}]')" for column in range(6)) + " FROM json_each(%s)"
    if db.SQLITE
    else "(value->>0)::uuid, (value->1)::int, (value->2)::bigint, value->>3, value->>4, value->>5"
    " FROM jsonb_array_elements(%s::jsonb)"
)
_FREE_NEXT = (
    f"UPDATE {sql.table(Session)} SET free = true WHERE phase = '{Phase.QUEUED}' AND id = (SELECT id"
    f" FROM {sql.table(Session)} WHERE conversation_id = %s AND ended_at IS NULL ORDER BY number LIMIT 1)"
)


class Append(NamedTuple):
    session: Session
    entries: list[Entry]
    # Set if the worker lets go of the session with this commit: it has ended, or waits for approvals.
    closing: Progress | None = None


def insert(appends: list[Append]) -> None:
    encode = msgspec.json.encode
    rows = [
        (session.hex_id, record.id, at, record.type, record.data, encode(note).decode() if note else "")
        for session, entries, _ in appends
        for record, at, note in entries
    ]
    sql.execute(_INSERT, encode(rows).decode())


def commit(worker_id: UUID, appends: list[Append], in_doubt: bool) -> None:
    """`in_doubt` says that an earlier try may have been committed without our hearing of it."""
    with db.transaction():
        leases.fence(worker_id, alone=in_doubt)  # the server may still be busy with that try
        if in_doubt:
            appends = [append for append in appends if not _was_committed(append)]
        insert(appends)
        for session, _, progress in appends:
            if progress:
                _close(session, progress)


def fail_damaged(worker_id: UUID, session: Session) -> None:
    """End a session that was just claimed and whose log cannot be read, so that it blocks nothing."""
    with db.transaction():
        leases.fence(worker_id)
        session = Session.objects.get(id=session.id)
        progress = Progress([Entry(Record.of(1, Start(session.model)), now_ms(), None)])
        stored = extent(session.id)
        progress.fold.last_id = stored.last_id if stored else 1
        error = Error("The answer's log is damaged.", "damaged_log")
        entry = Entry(Record.of(progress.fold.last_id + 1, error), now_ms(), None)
        progress.apply(entry, error)
        insert([Append(session, [entry])])
        _close(session, progress)


def _was_committed(append: Append) -> bool:
    # Under a lease that still holds, nobody else can have written the first of these events.
    if append.entries:
        return Event.objects.filter(session=append.session.id, number=append.entries[0].record.id).exists()
    return not Session.objects.filter(id=append.session.id, worker=append.session.worker_id).exists()


def _close(session: Session, progress: Progress) -> None:
    # The conversation before its session, as in a create, or the two could deadlock.
    sql.update(Conversation, {"id": session.conversation_id}, updated_at=timezone.now())
    if progress.fold.phase is Phase.WAITING:
        _park(session, progress)
    else:
        _end(session, progress)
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
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in progress.step_usages)
    held.update(
        worker=None, free=free, decided=False, phase=advance(Phase(phase), Trigger.WAIT), tokens=tokens
    )


def _end(session: Session, progress: Progress) -> None:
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
    if not sql.update(Session, held, worker_id=None, **ending):
        raise leases.LeaseLost
    sql.execute(_FREE_NEXT, session.conversation_id.hex)
    for field, value in ending.items():
        setattr(session, field, value)


def _usage_record(session: Session, progress: Progress) -> UsageRecord:
    answer = progress.fold.answer
    usage = answer.usage or Usage(0, 0)
    model = config().offered_models.get(session.model)
    cost = usage.input_tokens * model.input_price + usage.output_tokens * model.output_price if model else 0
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
        cost=cost / 1e6,
        recoveries=answer.recoveries,
        reason=(answer.error.code if answer.error else answer.finish_reason or "")[:64],
    )
