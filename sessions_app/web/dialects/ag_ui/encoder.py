"""An answer as a run: an assistant or reasoning message for each part, and a tool message for each result."""

from collections.abc import Sequence
from typing import NamedTuple

from ....models import Session
from ....protocol.fold import Answer, TextPart, ToolPart
from ....protocol.phases import Phase
from ..chats import Message
from ..encoder import HISTORY, Encoder, Json, Prose, arguments_of, frame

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

    With `after_history`, `held` is only the last turn, and each snapshot leaves a place for those before it.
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
        self._stale_reasoning = False
        self._shown: set[str] = set()

    def whole_messages(self) -> list[Json]:
        """The answer so far, in place of its frames."""
        self._retell(self._fold.answer.parts)
        self._frames.clear()
        return self._messages

    def _on_begin(self) -> None:
        self.whole_messages()
        self._send("RUN_STARTED", **self._run.ids)
        if self._joins:
            self._send_snapshot()
        if part := self._prose:
            self._send_opening(part)
            self._on_delta(part, part.text)

    def _send_snapshot(self) -> None:
        messages = [*self._earlier, *self._messages]
        # A snapshot without reasoning leaves the client's in place, though a takeover withdrew it.
        # So a blank stands in for it, until there is new reasoning for another snapshot.
        self._stale_reasoning = self._fold.answer.recoveries > 0 and not _has_reasoning(messages)
        if self._stale_reasoning and self._client_has_reasoning:
            messages.append({"id": f"{self._prefix}withdrawn", "role": "reasoning", "content": ""})
        snapshot = frame("MESSAGES_SNAPSHOT", messages=messages)
        self._frames.append(snapshot.replace(b"[", b"[" + HISTORY, 1) if self._after_history else snapshot)

    def _on_open(self, part: Prose) -> None:
        role = "assistant" if isinstance(part, TextPart) else "reasoning"
        self._messages.append({"id": self._prefix + part.first_event_id, "role": role, "content": ""})
        if role == "reasoning":
            self._client_has_reasoning = True
            if self._stale_reasoning:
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

    def _on_call(self, call: ToolPart) -> None:
        if call.tool_call_id not in self._shown:
            self._shown.add(call.tool_call_id)
            self._send_call(call)
        if call.output is not None:
            message_id = f"{self._prefix}result-{call.first_event_id}"
            result = {
                "role": "tool",
                "toolCallId": call.tool_call_id,
                "content": call.output,
                "metadata": {"status": call.status},
            }
            self._messages.append({"id": message_id, **result})
            self._send("TOOL_CALL_RESULT", messageId=message_id, **result)

    def _send_call(self, call: ToolPart) -> None:
        parent = next((each for each in reversed(self._messages) if each["role"] != "tool"), None)
        if not parent or parent["role"] != "assistant":
            self._messages.append(parent := {"id": self._prefix + call.first_event_id, "role": "assistant"})
        call_id, arguments = call.tool_call_id, arguments_of(call)
        function = {"name": call.name, "arguments": arguments}
        parent.setdefault("toolCalls", []).append({"id": call_id, "type": "function", "function": function})
        self._send(
            "TOOL_CALL_START", toolCallId=call_id, toolCallName=call.name, parentMessageId=parent["id"]
        )
        self._send("TOOL_CALL_ARGS", toolCallId=call_id, delta=arguments)
        self._send("TOOL_CALL_END", toolCallId=call_id)

    def _on_withdrawal(self, count: int) -> None:
        del self._messages[-count:]
        self._send_snapshot()

    def _on_pause(self) -> None:
        interrupts = [
            {
                "id": call.tool_call_id,
                "reason": "tool_call",
                "toolCallId": call.tool_call_id,
                "responseSchema": DECISION_SCHEMA,
            }
            for call in self.open_calls
        ]
        self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "interrupt", "interrupts": interrupts})

    def _on_end(self, answer: Answer) -> None:
        used: Json = {}
        if usage := answer.usage:
            tokens = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
            used["usage"] = [{"model": self.session.model, **tokens}]
        if answer.error:
            self._send("RUN_ERROR", message=answer.error.message, code=answer.error.code, **used)
        elif answer.phase is Phase.CANCELLED:
            self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "cancelled"}, **used)
        else:
            result = {"finishReason": answer.finish_reason}
            self._send("RUN_FINISHED", **self._run.ids, outcome={"type": "success"}, result=result, **used)


def _has_reasoning(messages: Sequence[Json]) -> bool:
    return any(message["role"] == "reasoning" for message in messages)


def _kind(part: Prose) -> str:
    return "TEXT_MESSAGE" if isinstance(part, TextPart) else "REASONING_MESSAGE"
