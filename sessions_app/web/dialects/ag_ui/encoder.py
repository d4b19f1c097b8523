"""An answer as a run: an assistant or reasoning message for each part, and a tool message for each result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ....models import Session
from ....protocol import events
from ....protocol.answer import Answer, Prose, TextPart
from ....protocol.phases import Phase
from ..calls import Call
from ..chats import Message
from ..encoder import HISTORY, Encoder, Json, facts_of, frame

DECISION_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Run(NamedTuple):
    thread_id: str
    run_id: str

    @property
    def ids(self) -> Json:
        return {"threadId": self.thread_id, "runId": self.run_id}

    def without_answer(self) -> bytes:
        return frame("RUN_STARTED", **self.ids) + frame("RUN_FINISHED", **self.ids)


class RunEncoder(Encoder):
    """`held` is the thread's messages. With an `answer`, the run begins with a snapshot of the thread.

    With `after_history`, `held` is only the last prompt, and each snapshot leaves a place for earlier turns.
    """

    def __init__(
        self,
        run: Run,
        held: Sequence[Json],
        session: Session,
        answer: Answer | None = None,
        after_history: bool = False,
    ) -> None:
        super().__init__(session, answer)
        self._run = run
        self._after_history = after_history
        self._joins = answer is not None
        self._prefix = f"{session.id}-"
        self._earlier = [each for each in held if Message(each["id"], each["role"]).session_id != session.id]
        self._client_has_reasoning = _has_reasoning(held)
        self._messages: list[Json] = []  # this answer's, as the client has them; an open one is empty
        self._stale_reasoning = self._muted = False
        self._shown: set[str] = set()

    def whole_messages(self) -> list[Json]:
        """The answer so far, in place of its frames."""
        self._messages, self._shown, self._stale_reasoning, self._muted = [], set(), False, True
        parts = self._fold.answer.parts
        for part in parts[:-1]:  # none of these is open, and there may be very many
            if isinstance(part, Prose):
                self._add_message(part, part.text)
            else:
                self._on_call(Call.of(part))
        self._retell(parts[-1:])
        self._muted = False
        return self._messages

    def _send(self, frame_type: str, **fields: Any) -> None:
        if not self._muted:
            super()._send(frame_type, **fields)

    def _on_begin(self) -> None:
        self.whole_messages()
        self._send("RUN_STARTED", **self._run.ids)
        if self._joins:
            self._send_snapshot()
        self._send_asides_so_far()
        if part := self._prose:
            self._send_opening(part)
            self._on_delta(part, part.text)

    def _send_asides_so_far(self) -> None:
        answer = self._fold.answer
        if self.phase is not Phase.STREAMING:
            self._on_phase()
        if answer.answered_by:
            self._on_aside(events.Fallback(answer.answered_by))
        for datum in answer.data:
            self._on_aside(events.Data(datum.name, datum.data_id, datum.value))

    def _on_aside(self, event: events.Aside) -> None:
        fields = {name: value for name, value in msgspec.to_builtins(event).items() if name != "type"}
        self._send("CUSTOM", name=event.type, value=fields)

    def _on_phase(self) -> None:
        self._send("CUSTOM", name="phase", value={"phase": self.phase})

    def _send_snapshot(self) -> None:
        messages = [*self._earlier, *self._messages]
        # A snapshot without reasoning leaves the client's in place, though a takeover withdrew it.
        # So a blank stands in for it, until there is new reasoning for another snapshot.
        self._stale_reasoning = self._fold.answer.recoveries > 0 and not _has_reasoning(messages)
        if self._stale_reasoning and self._client_has_reasoning:
            messages.append({"id": f"{self._prefix}withdrawn", "role": "reasoning", "content": ""})
        snapshot = frame("MESSAGES_SNAPSHOT", messages=messages)
        self._frames.append(snapshot.replace(b"[", b"[" + HISTORY, 1) if self._after_history else snapshot)

    def _add_message(self, part: Prose, content: str) -> None:
        role = "assistant" if isinstance(part, TextPart) else "reasoning"
        self._messages.append({"id": self._prefix + part.first_event_id, "role": role, "content": content})
        self._client_has_reasoning |= role == "reasoning"

    def _on_open(self, part: Prose) -> None:
        self._add_message(part, "")
        if self._stale_reasoning and not isinstance(part, TextPart):
            self._send_snapshot()
        self._send_opening(part)

    def _send_opening(self, part: Prose) -> None:
        message = self._messages[-1]
        if not isinstance(part, TextPart):
            self._send("REASONING_START", messageId=message["id"])
        self._send(f"{_kind(part)}_START", messageId=message["id"], role=message["role"])

    def _on_delta(self, part: Prose, delta: str) -> None:
        self._send(f"{_kind(part)}_CONTENT", messageId=self._messages[-1]["id"], delta=delta)

    def _on_close(self, part: Prose, whole: bool) -> None:
        message = self._messages[-1]
        message["content"] = part.text
        self._send(f"{_kind(part)}_END", messageId=message["id"])
        if not isinstance(part, TextPart):
            self._send("REASONING_END", messageId=message["id"])

    def _on_call(self, call: Call) -> None:
        if call.id not in self._shown:
            self._shown.add(call.id)
            self._send_call(call)
        if not call.is_open:
            message_id = f"{self._prefix}result-{call.first_event_id}"
            about = {"status": call.status, "decidedBy": call.decided_by, "undecided": call.undecided}
            result = {
                "role": "tool",
                "toolCallId": call.id,
                "content": call.output_text,
                "metadata": {name: value for name, value in about.items() if value},
            }
            self._messages.append({"id": message_id, **result})
            self._send("TOOL_CALL_RESULT", messageId=message_id, **result)

    def _send_call(self, call: Call) -> None:
        parent = next((each for each in reversed(self._messages) if each["role"] != "tool"), None)
        # A step's calls share a message. A question has its own, to come after the answer to the one before.
        if not parent or parent["role"] != "assistant" or (call.is_question and "toolCalls" in parent):
            self._messages.append(parent := {"id": self._prefix + call.first_event_id, "role": "assistant"})
        function = {"name": call.name, "arguments": call.arguments}
        parent.setdefault("toolCalls", []).append({"id": call.id, "type": "function", "function": function})
        self._send(
            "TOOL_CALL_START", toolCallId=call.id, toolCallName=call.name, parentMessageId=parent["id"]
        )
        self._send("TOOL_CALL_ARGS", toolCallId=call.id, delta=function["arguments"])
        self._send("TOOL_CALL_END", toolCallId=call.id)

    def _on_withdrawal(self, first_event_ids: set[str]) -> None:
        self.whole_messages()
        self._send_snapshot()

    def _on_pause(self) -> None:
        interrupts = list(map(_interrupt, self.asked))
        self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "interrupt", "interrupts": interrupts})

    def _on_end(self, answer: Answer) -> None:
        used: Json = {}
        if usage := answer.usage:
            tokens = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
            used["usage"] = [{"model": answer.answered_by or self.session.model, **tokens}]
        if answer.error:
            self._send("RUN_ERROR", message=answer.error.message, code=answer.error.code, **used)
        elif answer.phase is Phase.CANCELLED:
            self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "cancelled"}, **used)
        else:
            result = {"finishReason": answer.finish_reason} | facts_of(answer)
            self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "success"}, result=result, **used)


def _interrupt(call: Call) -> Json:
    if call.is_question:
        asked = {"message": call.input["question"], "responseSchema": call.input["schema"]}
        return {"id": call.id, "reason": "input_required", "toolCallId": call.id, **asked}
    return {"id": call.id, "reason": "tool_call", "toolCallId": call.id, "responseSchema": DECISION_SCHEMA}


def _has_reasoning(messages: Sequence[Json]) -> bool:
    return any(message["role"] == "reasoning" for message in messages)


def _kind(part: Prose) -> str:
    return "TEXT_MESSAGE" if isinstance(part, TextPart) else "REASONING_MESSAGE"
