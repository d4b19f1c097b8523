"""From a log to its answer. The page's reducer does the same, against the same test cases."""

from typing import Any, Literal

import msgspec

from . import events
from .phases import LIVE_PHASES, InvalidLog, Phase, Trigger, advance


class _Part(msgspec.Struct, tag_field="type", rename="camel"):
    first_event_id: str


class TextPart(_Part, tag="text"):
    text: str = ""


class ReasoningPart(_Part, tag="reasoning"):
    text: str = ""


class ToolPart(_Part, tag="tool"):
    tool_call_id: str
    name: str
    input: Any
    status: Literal["awaiting_approval", "running"] | events.ToolStatus
    output: str | None = None


Part = TextPart | ReasoningPart | ToolPart


class Failure(msgspec.Struct):
    message: str
    code: str


class Answer(msgspec.Struct, rename="camel"):
    phase: Phase = Phase.STREAMING
    last_event_id: str = "0"
    # The last event that is not a delta: what follows it starts a new part, and may be withdrawn.
    settled_event_id: str = "0"
    parts: list[Part] = []
    finish_reason: events.FinishReason | None = None
    usage: events.Usage | None = None
    error: Failure | None = None
    recoveries: int = 0
    omitted_turns: int = 0

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))


class Fold:
    """Applies events in order, and raises `InvalidLog` at the first that breaks an invariant."""

    def __init__(self, answer: Answer | None = None) -> None:
        self._answer = answer or Answer()
        self.last_id = int(self._answer.last_event_id)
        self._calls = {part.tool_call_id: part for part in self._answer.parts if isinstance(part, ToolPart)}
        self._growing: TextPart | ReasoningPart | None = None
        self._growth = bytearray()  # added to that part on demand, so that a long answer stays linear
        match self._answer.parts:
            case [*_, TextPart() | ReasoningPart() as last] if self._unsettled(last):
                self._growing = last

    @property
    def answer(self) -> Answer:
        self._add_growth()
        self._answer.last_event_id = str(self.last_id)
        return self._answer

    @property
    def phase(self) -> Phase:
        return self._answer.phase

    @property
    def open_calls(self) -> list[ToolPart]:
        return [call for call in self._calls.values() if call.output is None]

    def apply(self, event_id: int, event: events.Event) -> None:
        """Apply the next event; one that was applied before is skipped."""
        if event_id <= self.last_id:
            return
        if event_id != self.last_id + 1:
            raise InvalidLog(f"event {self.last_id + 1} is missing")
        if self._answer.phase not in LIVE_PHASES:
            raise InvalidLog(f"event {event_id} follows the terminal event")
        if (event_id == 1) != isinstance(event, events.Start):
            raise InvalidLog(f"event {event_id} is '{event.type}', but event 1 and no other is 'start'")
        if isinstance(event, events.Delta):
            self._grow(event_id, event)
        else:
            self._add_growth()
            self._answer.phase = advance(self._answer.phase, self._settle(event_id, event))
            self._answer.settled_event_id = str(event_id)
            self._growing = None
        self.last_id = event_id

    def _grow(self, event_id: int, event: events.Delta) -> None:
        if not event.delta:
            raise InvalidLog(f"event {event_id} is an empty delta")
        kind = TextPart if isinstance(event, events.TextDelta) else ReasoningPart
        if type(self._growing) is not kind:
            self._add_growth()
            self._growing = kind(str(event_id))
            self._answer.parts.append(self._growing)
        self._growth += event.delta.encode()

    def _settle(self, event_id: int, event: events.Event) -> Trigger:
        answer = self._answer
        match event:
            case events.Done() | events.Cancelled() | events.Error():
                return self._end(event)
            case events.ToolApproval() | events.ToolStart():
                self._open_call(event_id, event)
            case events.ToolResult():
                call = self._calls.get(event.tool_call_id)
                if call is None or call.output is not None:
                    raise InvalidLog(f"event {event_id} is a result for a call that is not open")
                call.status, call.output = event.status, event.output
            case events.Recovered():
                if event.keep != answer.settled_event_id:
                    raise InvalidLog(f"event {event_id} keeps {event.keep}, not {answer.settled_event_id}")
                answer.parts = [part for part in answer.parts if not self._unsettled(part)]
                answer.recoveries += 1
            case events.HistoryTrimmed():
                answer.omitted_turns = event.turns
        statuses = {call.status for call in self.open_calls}
        return Trigger.ONLY_APPROVALS if statuses == {"awaiting_approval"} else Trigger.WORK

    def _open_call(self, event_id: int, event: events.ToolApproval | events.ToolStart) -> None:
        starts = isinstance(event, events.ToolStart)
        call = self._calls.get(event.tool_call_id)
        if call is None:
            call = ToolPart(str(event_id), event.tool_call_id, event.name, event.input, "awaiting_approval")
            self._calls[call.tool_call_id] = call
            self._answer.parts.append(call)
        elif not starts or call.status != "awaiting_approval":
            raise InvalidLog(f"event {event_id} opens a call a second time")
        if starts:
            call.status = "running"

    def _end(self, event: events.Terminal) -> Trigger:
        if unanswered := self.open_calls:
            raise InvalidLog(f"the log ends without a result for call {unanswered[0].tool_call_id}")
        self._answer.usage = event.usage
        if isinstance(event, events.Done):
            self._answer.finish_reason = event.finish_reason
        elif isinstance(event, events.Error):
            self._answer.error = Failure(event.message, event.code)
        return Trigger(event.type)

    def _unsettled(self, part: Part) -> bool:
        return int(part.first_event_id) > int(self._answer.settled_event_id)

    def _add_growth(self) -> None:
        if self._growing and self._growth:
            self._growing.text += self._growth.decode()
            self._growth.clear()
