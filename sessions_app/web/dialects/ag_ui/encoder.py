"""An answer as a run: an assistant or reasoning message for each part, and a tool message for each result."""

import heapq
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ....models import Session
from ....protocol import events
from ....protocol.answer import Answer, Prose, TextPart, event_of
from ....protocol.phases import Phase
from ..calls import Call
from ..chats import Message
from ..encoder import HISTORY, Encoder, Json, facts_of, frame
from ..items import data_value, fields_of, file_url, source_url

DECISION_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
# A client that was away may hold activities that have ended. Those that have not are sent again.
PASSING = ["progress", "retrying"]


class Run(NamedTuple):
    thread_id: str
    run_id: str
    site: str = "/"

    @property
    def ids(self) -> Json:
        return {"threadId": self.thread_id, "runId": self.run_id}

    def without_answer(self) -> bytes:
        return frame("RUN_STARTED", **self.ids) + frame("RUN_FINISHED", **self.ids)


class RunEncoder(Encoder):
    """`held` is the thread's messages. With an `answer`, the run begins with a snapshot of the thread.

    With `after_history`, `held` begins at the last prompt, and a snapshot leaves a place for earlier turns.
    """

    def __init__(
        self,
        run: Run,
        held: Sequence[Json],
        session: Session,
        answer: Answer | None = None,
        after_history: bool = False,
    ) -> None:
        super().__init__(session, answer, run.site)
        self._run = run
        self._after_history = after_history
        self._joins = answer is not None
        self._prefix = f"{session.id}-"
        self._earlier = [each for each in held if not self._is_of_this_answer(each)]
        self._client_has_reasoning = _has_reasoning(held)
        self._messages: list[Json] = []  # this answer's, as the client has them; an open one is empty
        self._stale_reasoning = self._muted = False
        self._shown: set[str] = set()

    def _is_of_this_answer(self, message: Json) -> bool:
        """So is the result that the client has itself given to one of its calls."""
        calls, questions = self._fold.calls, self._fold.questions
        if message["role"] == "tool" and ((key := message.get("toolCallId")) in calls or key in questions):
            return True
        return Message(message["id"], message["role"]).session_id == self.session.id

    def whole_messages(self) -> list[Json]:
        """The answer so far, in place of its frames."""
        self._rebuild()
        return self._with_activities()

    def _with_activities(self) -> list[Json]:
        # Each of our messages' ids ends in that of its first event.
        messages = [(int(each["id"].rpartition("-")[2]), each) for each in self._messages]
        items = [
            (int(each.first_event_id), self._activity(event_of(each))) for each in self._fold.answer.items
        ]
        return [message for _, message in heapq.merge(messages, items, key=itemgetter(0))]

    def _rebuild(self) -> None:
        self._messages, self._shown, self._stale_reasoning, self._muted = [], set(), False, True
        parts = self._fold.answer.parts
        for part in parts[:-1]:  # none of these is open, and there may be very many
            if isinstance(part, Prose):
                self._add_message(part, part.text)
            else:
                self._on_call(Call.of(part))
        self._retell(parts[-1:])
        self._muted = False

    def _send(self, frame_type: str, **fields: Any) -> None:
        if not self._muted:
            super()._send(frame_type, **fields)

    def _on_begin(self) -> None:
        self._rebuild()
        self._send("RUN_STARTED", **self._run.ids)
        if self._joins:
            replaced = None if self._after_history else PASSING  # null stands for every type
            self._send_snapshot(metadata={"@ag-ui/client": {"authoritativeActivityTypes": replaced}})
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
        for item in () if self._after_history else answer.items:
            self._on_aside(event_of(item))

    def _on_aside(self, event: events.Aside) -> None:
        if isinstance(event, events.Item):
            activity = self._activity(event)
            fields = {name: activity[name] for name in ("activityType", "content")}
            self._send("ACTIVITY_SNAPSHOT", messageId=activity["id"], **fields)
        else:
            self._send("CUSTOM", name=event.type, value=fields_of(event))

    def _activity(self, item: events.Item) -> Json:
        match item:
            case events.Source():
                kind, key = "source", item.source_id
                content = fields_of(item) | {"url": source_url(self._site, item)}
            case events.File():
                kind, key = "file", item.file_id
                content = fields_of(item) | {"url": file_url(self._site, item.file_id)}
            case events.Data():
                # The client takes only objects, and cannot remove a message. An empty one stands for gone.
                kind, key, value = item.name, item.data_id, data_value(self._site, self.session.id, item)
                content = value if isinstance(value, dict) else {} if value is None else {"value": value}
        message_id = f"{self._prefix}{item.type}-{key}"
        return {"id": message_id, "role": "activity", "activityType": kind, "content": content}

    def _on_phase(self) -> None:
        self._send("CUSTOM", name="phase", value={"phase": self.phase})

    def _send_snapshot(self, **fields: Json) -> None:
        # A snapshot with any activity replaces all of the client's, and a client posts none of its own.
        messages = [*self._earlier, *(self._with_activities() if self._after_history else self._messages)]
        # A snapshot without reasoning leaves the client's in place, though a takeover withdrew it.
        # So a blank stands in for it, until there is new reasoning for another snapshot.
        self._stale_reasoning = self._fold.answer.recoveries > 0 and not _has_reasoning(messages)
        if self._stale_reasoning and self._client_has_reasoning:
            messages.append({"id": f"{self._prefix}withdrawn", "role": "reasoning", "content": ""})
        snapshot = frame("MESSAGES_SNAPSHOT", messages=messages, **fields)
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
        if not parent or parent["role"] != "assistant" or call.is_question:
            self._messages.append(parent := {"id": self._prefix + call.first_event_id, "role": "assistant"})
        function = {"name": call.name, "arguments": call.arguments}
        parent.setdefault("toolCalls", []).append({"id": call.id, "type": "function", "function": function})
        self._send(
            "TOOL_CALL_START", toolCallId=call.id, toolCallName=call.name, parentMessageId=parent["id"]
        )
        self._send("TOOL_CALL_ARGS", toolCallId=call.id, delta=function["arguments"])
        self._send("TOOL_CALL_END", toolCallId=call.id)

    def _on_withdrawal(self, first_event_ids: set[str]) -> None:
        self._rebuild()
        self._send_snapshot()

    def _on_pause(self) -> None:
        # A run that stops at the front end's own tools counts as a success.
        outcome: Json = {"type": "success", "pendingToolCallIds": [call.id for call in self.asked]}
        if interrupts := [_interrupt(call) for call in self.asked if not call.front_end]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        self._send("RUN_FINISHED", **self._run.ids, outcome=outcome)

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
