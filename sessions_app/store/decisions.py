"""Cancels and approvals. They are rows first, so that whichever worker has the session finds them."""

from collections.abc import Collection
from uuid import UUID

from ..errors import NotFound, Refusal
from ..models import Decision, Event, Session
from ..protocol.events import ToolApproval, decode_event
from ..protocol.phases import LIVE_PHASES, Phase, Trigger, advance
from ..protocol.text import clean
from . import db


def _lock(session_id: UUID) -> Phase:
    sessions = Session.objects.filter(id=session_id).select_for_update(no_key=True)
    phase = sessions.values_list("phase", flat=True).first()
    if phase is None:
        raise NotFound
    return Phase(phase)


def cancel(session_id: UUID) -> Phase:
    with db.transaction():
        phase = _lock(session_id)
        if phase in LIVE_PHASES:
            phase = advance(phase, Trigger.STOP)
            Session.objects.filter(id=session_id).update(phase=phase, pending=True)
    return phase


def cancelling(session_id: UUID) -> bool:
    return Session.objects.filter(id=session_id, phase=Phase.CANCELLING).exists()


def decide(session_id: UUID, call_id: str, approved: bool, reason: str = "") -> None:
    call_id = clean(call_id)
    with db.transaction():
        phase = _lock(session_id)
        if earlier := Decision.objects.filter(session=session_id, call_id=call_id).first():
            if earlier.approved != approved:
                verdict = "approved" if earlier.approved else "denied"
                raise Refusal(409, "already_decided", f"This call was already {verdict}.")
            return
        if not _asked(session_id, call_id):
            raise NotFound("tool call to approve")
        if phase not in (Phase.STREAMING, Phase.WAITING):
            raise Refusal(409, "ended", "The answer ended before this call was decided.")
        Decision.objects.create(
            session_id=session_id, call_id=call_id, approved=approved, reason=clean(reason)
        )
        Session.objects.filter(id=session_id).update(pending=True)


def _asked(session_id: UUID, call_id: str) -> bool:
    stored = Event.objects.filter(session=session_id, type="tool_approval").values_list("data", flat=True)
    return any(
        isinstance(event, ToolApproval) and event.tool_call_id == call_id
        for event in map(decode_event, stored)
    )


def decided(session_id: UUID, call_ids: Collection[str]) -> list[Decision]:
    return list(Decision.objects.filter(session=session_id, call_id__in=call_ids).order_by("decided_at"))
