"""An answer as one assistant message: streamed in chunks, or whole."""

from collections.abc import Sequence

import msgspec

from ....models import Session
from ....protocol.fold import Answer, Part, TextPart, ToolPart
from ....protocol.phases import Phase
from ...sessions import Reason
from ..encoder import Encoder, Json, Prose
from ..requests import Content

FINISH_REASONS = {"stop": "stop", "length": "length", "content_filter": "content-filter"}
TOOL_STATES = {
    "awaiting_approval": "approval-requested",
    "running": "input-available",
    "ok": "output-available",
    "denied": "output-denied",
    "error": "output-error",
    "interrupted": "output-error",
}


class Approval(msgspec.Struct):
    approved: bool | None = None
    reason: Reason | None = None


class HeldPart(Content, rename="camel"):
    """A part that the client has already. It adds a reply's chunks to the message that it posted."""

    tool_call_id: str = ""
    state: str = ""
    approval: Approval | None = None


class MessageEncoder(Encoder):
    def __init__(self, session: Session, answer: Answer | None = None, held: Sequence[HeldPart] = ()) -> None:
        super().__init__(session, answer)
        self._held = held
        self._shown = {part.tool_call_id for part in held}
        self._asked = {part.tool_call_id for part in held if part.approval}
        self._in_step = False
        self._last_in_step: Part | None = None

    def _on_begin(self) -> None:
        self._send("start", messageId=self.session.id, messageMetadata=metadata(self.session, Answer()))
        held = self._held
        if held and not held[-1].tool_call_id:
            # The client's last step has no call, so its prose may be cut short, or withdrawn.
            self._on_withdrawal(1)
            held = held[: max((at for at, part in enumerate(held) if part.type == "step-start"), default=0)]
        kept = sum(bool(part.tool_call_id) or part.type in ("text", "reasoning") for part in held)
        parts = self._fold.answer.parts
        calls = [part for part in parts[:kept] if isinstance(part, ToolPart)]
        if calls and not self._in_step:
            self._in_step, self._last_in_step = True, calls[-1]
        self._retell([*calls, *parts[kept:]])

    def _enter_step(self, part: Part) -> None:
        last = self._last_in_step
        if isinstance(part, ToolPart):
            begins = isinstance(last, ToolPart) and self.open_calls == [part]
        else:
            # `reset-step` drops a whole step, so what a takeover may withdraw shares none with what it keeps.
            begins = isinstance(last, ToolPart) or (
                last is not None and self._unsettled(part) != self._unsettled(last)
            )
        if begins:
            self._leave_step()
        if not self._in_step:
            self._send("start-step")
        self._in_step, self._last_in_step = True, part

    def _leave_step(self) -> None:
        if self._in_step:
            self._send("finish-step")
        self._in_step = False

    def _on_open(self, part: Prose) -> None:
        self._enter_step(part)
        self._send(f"{_kind(part)}-start", id=part.first_event_id)

    def _on_delta(self, part: Prose, delta: str) -> None:
        self._send(f"{_kind(part)}-delta", id=part.first_event_id, delta=delta)

    def _on_close(self, part: Prose, whole: bool) -> None:
        self._send(f"{_kind(part)}-end", id=part.first_event_id)

    def _on_call(self, call: ToolPart) -> None:
        call_id = call.tool_call_id
        if call_id not in self._shown:
            self._shown.add(call_id)
            self._enter_step(call)
            self._send("tool-input-available", toolName=call.name, **_call_fields(call))
        if call.status in ("awaiting_approval", "denied") and call_id not in self._asked:
            self._asked.add(call_id)
            self._send("tool-approval-request", approvalId=call_id, toolCallId=call_id)
        if call_id in self._asked and call.status != "awaiting_approval":
            self._asked.remove(call_id)
            self._send("tool-approval-response", approvalId=call_id, approved=call.status != "denied")
        if call.output is not None:
            self._send(f"tool-{TOOL_STATES[call.status]}", toolCallId=call_id, **_result_fields(call))

    def _on_withdrawal(self, count: int) -> None:
        self._send("reset-step")
        self._in_step, self._last_in_step = True, None

    def _on_pause(self) -> None:
        self._leave_step()
        self._finish("tool-calls", self._fold.answer)

    def _on_end(self, answer: Answer) -> None:
        self._leave_step()
        if answer.error:
            # The client reads nothing after an error.
            self._send("message-metadata", messageMetadata=metadata(self.session, answer))
            self._send("error", errorText=answer.error.message)
        elif answer.phase is Phase.CANCELLED:
            self._send("abort")
        reason = FINISH_REASONS.get(answer.finish_reason or "", "other")
        self._finish("error" if answer.error else reason, answer)

    def _finish(self, reason: str, answer: Answer) -> None:
        self._send("finish", finishReason=reason, messageMetadata=metadata(self.session, answer))
        self._frames.append(b"data: [DONE]\n\n")


def metadata(session: Session, answer: Answer) -> Json:
    fields = {
        "conversationId": session.conversation_id,
        "phase": answer.phase,
        "finishReason": answer.finish_reason,
        "usage": answer.usage,
        "error": answer.error,
    }
    return {name: value for name, value in fields.items() if value}


def whole_message(session: Session, answer: Answer) -> Json:
    parts: list[Json] = []
    for before, part in zip([None, *answer.parts], answer.parts, strict=False):
        if not before or (isinstance(before, ToolPart) and not isinstance(part, ToolPart)):
            parts.append({"type": "step-start"})
        if isinstance(part, Prose | ToolPart):
            parts.append(_whole_part(part))
    return {"id": session.id, "role": "assistant", "metadata": metadata(session, answer), "parts": parts}


def _whole_part(part: Prose | ToolPart) -> Json:
    if not isinstance(part, ToolPart):
        return {"type": _kind(part), "text": part.text, "state": "done"}
    whole = {"type": f"tool-{part.name}", "state": TOOL_STATES[part.status]}
    whole |= _call_fields(part) | _result_fields(part)
    if part.status == "awaiting_approval":
        return {**whole, "approval": {"id": part.tool_call_id}}
    if part.status == "denied":
        return {**whole, "approval": {"id": part.tool_call_id, "approved": False}}
    return whole


def _kind(part: Prose) -> str:
    return "text" if isinstance(part, TextPart) else "reasoning"


def _call_fields(call: ToolPart) -> Json:
    # Without `providerExecuted`, the client would try to run the tool itself.
    return {"toolCallId": call.tool_call_id, "input": call.input, "providerExecuted": True}


def _result_fields(call: ToolPart) -> Json:
    name = {"output-available": "output", "output-error": "errorText"}.get(TOOL_STATES[call.status])
    return {name: call.output} if name else {}
