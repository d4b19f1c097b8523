"""Stop, approvals and the answers to questions.

Each is a row first, so that whichever worker has the session finds it, also after a crash.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Exists, OuterRef, Q

from ..errors import BadRequest, Forbidden, NotFound, Refusal, TooLarge
from ..models import LIVE, Conversation, Decision, Event, Session
from ..protocol.events import Cancelled, InputRequest, ToolApproval, decode_event
from ..protocol.phases import Phase, Trigger, advance
from ..protocol.schemas import misfit
from ..protocol.text import clean, clean_json
from . import access, db, log
from .access import Caller

REASON_LIMIT = 2000
VALUE_BYTES = 2**16
DECIDABLE = (Phase.STREAMING, Phase.WAITING)


class OpenApproval(NamedTuple):
    session: Session  # with its conversation
    call: ToolApproval


def _lock(session_id: UUID) -> tuple[Phase, bool]:
    """The session's phase, and whether a worker holds it."""
    sessions = Session.objects.filter(id=session_id).select_for_update(no_key=True)
    if not (row := sessions.values_list("phase", "worker_id").first()):
        raise NotFound
    return Phase(row[0]), bool(row[1])


def cancel(session_id: UUID, by: str = "") -> Phase:
    """The one route of Stop: mark the row. Its worker, or one that claims it for this, writes the ending."""
    with db.transaction():
        phase, held = _lock(session_id)
        if phase not in (Phase.QUEUED, *DECIDABLE):
            return phase
        stopping = advance(phase, Trigger.STOP)
        Session.objects.filter(id=session_id).update(
            phase=stopping, free=not held, stopped_by=by, taken_back=phase is Phase.QUEUED
        )
    return stopping


def cancellation(session_id: UUID) -> Cancelled:
    """The ending that `cancel` has asked for."""
    row = Session.objects.filter(id=session_id).values_list("stopped_by", "taken_back").first()
    return Cancelled(None, *row or ())


def verdict(caller: Caller, session_id: UUID, call_id: str, approved: bool, reason: str = "") -> Decision:
    """A decision on a tool call that the caller may make, for `record`."""
    if not isinstance(approved, bool):  # the string "false" must not approve
        raise BadRequest("approved must be True or False.")
    if len(reason) > REASON_LIMIT:
        raise BadRequest(f"A reason may have at most {REASON_LIMIT:,} characters.")
    conversation = access.conversation_of(session_id)
    asked = (event for event in _events(session_id, "tool_approval") if isinstance(event, ToolApproval))
    call = next((event for event in asked if event.tool_call_id == call_id), None)
    if not (conversation and call and access.may_decide(caller, conversation, call.approver)):
        access.require(caller, "read", conversation, "session")
        if not call:
            raise NotFound("tool call to approve")
        needed = f"the permission {call.approver}" if call.approver else "the right to write here"
        raise Forbidden(f"Deciding on this call takes {needed}.", "not_approver")
    if call.front_end and approved:
        raise BadRequest("Only the app that sent this message can run this tool.", "front_end_tool")
    return Decision(
        session_id=session_id,
        call_id=call_id,
        approved=approved,
        reason=clean(reason),
        decided_by=caller.name,
    )


def reply(caller: Caller, session_id: UUID, request_id: str, value: Any) -> Decision:
    """An answer that fits its question and that the caller may give, for `record`."""
    access.require_session(caller, session_id, "write")
    asked = (event for event in _events(session_id, "input_request") if isinstance(event, InputRequest))
    if not (question := next((event for event in asked if event.request_id == request_id), None)):
        raise NotFound("question")
    try:
        text = msgspec.json.encode(clean_json(value), order="sorted")
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRequest(f"The value must be JSON: {error}", "bad_value") from None
    if len(text) > VALUE_BYTES:
        raise TooLarge(VALUE_BYTES)
    if mistake := misfit(msgspec.json.decode(text), question.schema):
        raise BadRequest(f"The answer does not fit the question. {mistake}", "bad_value")
    return Decision(
        session_id=session_id, call_id=request_id, approved=True, value=text.decode(), decided_by=caller.name
    )


def output(caller: Caller, session_id: UUID, call_id: str, text: str, failed: bool) -> Decision:
    """What a front end's tool gave, for `record`."""
    access.require_session(caller, session_id, "write")
    asked = (event for event in _events(session_id, "tool_approval") if isinstance(event, ToolApproval))
    if not any(call.front_end and call.tool_call_id == call_id for call in asked):
        raise NotFound("call of a front end's tool")
    value = msgspec.json.encode(clean(text)).decode()
    return Decision(
        session_id=session_id, call_id=call_id, approved=not failed, value=value, decided_by=caller.name
    )


def record(decision: Decision) -> None:
    """Store a decision once. The same one again is harmless."""
    with db.transaction():
        phase, held = _lock(decision.session_id)
        if earlier := Decision.objects.filter(session=decision.session_id, call_id=decision.call_id).first():
            if (earlier.approved, earlier.value) != (decision.approved, decision.value):
                outcome = "answered" if earlier.value else "approved" if earlier.approved else "denied"
                raise Refusal(409, "already_decided", f"This was already {outcome}.")
            return
        if phase not in DECIDABLE:
            raise Refusal(409, "ended", "The answer ended before this was decided.")
        decision.save(force_insert=True)
        Session.objects.filter(id=decision.session_id).update(decided=held, free=not held)


def record_and_cancel(last: Sequence[Decision]) -> None:
    """In one transaction, so that no worker goes on with the answer in between."""
    with db.transaction():
        for decision in last:
            record(decision)
        cancel(last[0].session_id, last[0].decided_by)


def decided(session_id: UUID, ids: Collection[str]) -> list[Decision]:
    return list(Decision.objects.filter(session=session_id, call_id__in=ids).order_by("decided_at"))


def open_approvals(caller: Caller) -> Iterator[OpenApproval]:
    """The calls that wait for the caller, oldest first: their own, and those that need their permission."""
    reachable = Q(owner=caller.owner_id) | Q(scope="") if caller.scope is None else Q(scope=caller.scope)
    # Given a join, SQLite would read through all of the scope's conversations, and not the few live sessions.
    in_reach = Exists(Conversation.objects.filter(reachable, id=OuterRef("conversation")))
    live = Session.objects.filter(LIVE, in_reach, phase__in=DECIDABLE)
    done = set(Decision.objects.filter(session__in=live).values_list("session_id", "call_id"))
    asked = Event.objects.filter(session__in=live, type="tool_approval").select_related(
        "session__conversation"
    )
    wide = [f"session__{column}" for column in ("prompt", "text", "answer", "notes", "request")]
    for row in asked.defer(*wide).order_by("at", "number"):
        session, call = row.session, decode_event(row.data)
        assert isinstance(call, ToolApproval)
        conversation: Conversation = session.conversation
        theirs = call.approver or (caller.user and session.owner_id == caller.owner_id)
        undecided = not call.front_end and (session.id, call.tool_call_id) not in done
        if theirs and undecided and access.may_decide(caller, conversation, call.approver):
            yield OpenApproval(session, call)


def _events(session_id: UUID, event_type: str) -> Iterator[object]:
    return (record.event for record in log.of_type(session_id, event_type))
