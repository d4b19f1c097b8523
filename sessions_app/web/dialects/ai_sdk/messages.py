"""An answer as one whole assistant message, and what the client says that it has of one."""

from typing import Any

import msgspec

from ....models import Session
from ....protocol.answer import Answer, Datum, Prose, TextPart
from ...sessions import Reason
from ..calls import Call
from ..encoder import Json, facts_of
from ..requests import Content

TOOL_STATES = {
    "awaiting_approval": "approval-requested",
    "awaiting_input": "input-available",
    "running": "input-available",
    "ok": "output-available",
    "answered": "output-available",
    "denied": "output-denied",
    "error": "output-error",
    "interrupted": "output-error",
    "unanswered": "output-error",
}
NOT_DECIDED = "Nobody decided."


class Approval(msgspec.Struct):
    approved: bool | None = None
    reason: Reason | None = None


class HeldPart(Content, rename="camel"):
    """A part that the client has already. It adds a reply's chunks to the message that it posted."""

    id: Any = None
    tool_call_id: str = ""
    state: str = ""
    approval: Approval | None = None
    provider_executed: bool | None = None
    output: Any = None


def metadata(session: Session, answer: Answer) -> Json:
    fields = {
        "conversationId": session.conversation_id,
        "phase": answer.phase,
        "finishReason": answer.finish_reason,
        "usage": answer.usage,
        "error": answer.error,
    }
    return {name: value for name, value in fields.items() if value} | facts_of(answer)


def whole_message(session: Session, answer: Answer) -> Json:
    parts: list[Json] = []
    stepless, after_call, any_open = True, False, False
    for part in sorted([*answer.parts, *answer.data], key=lambda each: int(each.first_event_id)):
        if stepless or (after_call and not any_open and isinstance(part, Prose)):
            parts.append({"type": "step-start"})
        stepless = False
        if isinstance(part, Datum):
            parts.append({"type": f"data-{part.name}", "id": part.data_id, "data": part.value})
        elif isinstance(part, Prose):
            parts.append({"type": kind_of(part), "text": part.text, "state": "done"})
            after_call = False
        else:
            parts.append(_whole_call(call := Call.of(part)))
            after_call, any_open = True, any_open or call.is_open
    return {"id": session.id, "role": "assistant", "metadata": metadata(session, answer), "parts": parts}


def _whole_call(call: Call) -> Json:
    whole = {"type": f"tool-{call.name}", "state": state_of(call)} | call_fields(call) | result_fields(call)
    if whole["state"] == "approval-requested":
        return {**whole, "approval": {"id": call.id}}
    if call.status == "denied":
        return {**whole, "approval": {"id": call.id, **verdict_fields(call)}}
    return whole


def kind_of(part: Prose) -> str:
    return "text" if isinstance(part, TextPart) else "reasoning"


def state_of(call: Call) -> str:
    return "input-available" if call.is_open and not call.asks_user else TOOL_STATES[call.status]


def call_fields(call: Call) -> Json:
    fields = {"toolCallId": call.id, "input": call.input}
    # Without `providerExecuted`, the output is the client's to give.
    if call.status != "awaiting_input":
        fields["providerExecuted"] = True
    return fields | ({"toolMetadata": {"approver": call.approver}} if call.approver else {})


def verdict_fields(call: Call) -> Json:
    return {"approved": call.status != "denied"} | ({"reason": NOT_DECIDED} if call.undecided else {})


def result_fields(call: Call) -> Json:
    name = {"output-available": "output", "output-error": "errorText"}.get(TOOL_STATES[call.status])
    return {name: call.output, "providerExecuted": True} if name else {}
