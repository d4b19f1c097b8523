"""From a log to its answer. The page's reducer does the same, against the same test cases."""

from bisect import bisect_left
from copy import copy

import msgspec

from . import events
from .answer import (
    ITEM_KINDS,
    Answer,
    Failure,
    InputPart,
    ItemKind,
    Part,
    Prose,
    ReasoningPart,
    TextPart,
    ToolPart,
)
from .items import is_removal
from .phases import LIVE_PHASES, InvalidLog, Phase, Trigger, advance

__all__ = ["Answer", "Failure", "Fold", "InputPart", "Part", "Prose", "ReasoningPart", "TextPart", "ToolPart"]


class Fold:
    """Applies events in order, and raises `InvalidLog` at the first that breaks an invariant."""

    def __init__(self, answer: Answer | None = None) -> None:
        self._answer = answer or Answer()
        self.last_id = int(self._answer.last_event_id)
        parts = self._answer.parts
        self.calls = {part.tool_call_id: part for part in parts if isinstance(part, ToolPart)}
        self.questions = {part.request_id: part for part in parts if isinstance(part, InputPart)}
        self._open_calls = {key: call for key, call in self.calls.items() if call.output is None}
        self._open_questions = {
            key: question for key, question in self.questions.items() if question.status == "awaiting_input"
        }
        self._places: dict[ItemKind, dict[str, int]] = {}  # of each item in its list, by its key
        self._growing: Prose | None = None
        self._growth = bytearray()  # added to that part on demand, so that a long answer stays linear
        if parts and _said_after(parts[-1], int(self._answer.settled_event_id)):
            assert isinstance(parts[-1], Prose)
            self._growing = parts[-1]

    @property
    def answer(self) -> Answer:
        self._add_growth()
        self._answer.last_event_id = str(self.last_id)
        return self._answer

    @property
    def phase(self) -> Phase:
        return self._answer.phase

    @property
    def growing(self) -> bool:
        """Whether text has come since the last event that settles."""
        return self._growing is not None

    @property
    def open_calls(self) -> list[ToolPart]:
        return list(self._open_calls.values())

    @property
    def open_questions(self) -> list[InputPart]:
        return list(self._open_questions.values())

    def copy_of_answer(self) -> Answer:
        """One that may be folded further. It shares the texts, and the parts that can no longer change."""
        answer = self.answer
        parts = answer.parts.copy()
        for part in filter(None, [self._growing, *self.open_calls, *self.open_questions]):
            at = bisect_left(parts, int(part.first_event_id), key=lambda each: int(each.first_event_id))
            parts[at] = copy(part)
        lists = {kind.field: getattr(answer, kind.field).copy() for kind in ITEM_KINDS.values()}
        return msgspec.structs.replace(answer, parts=parts, **lists)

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
        elif isinstance(event, events.Aside):
            self._note(event_id, event)
        else:
            self._add_growth()
            self._answer.phase = advance(self._answer.phase, self._settle(event_id, event))
            self._answer.settled_event_id = str(event_id)
            self._growing = None
        self.last_id = event_id

    def salvage(self, record: events.Record) -> bool:
        """Apply a stored event if it can be read and may come here, past any gap. False means damage."""
        follows = record.id == self.last_id + 1
        self.last_id = record.id - 1
        try:
            self.apply(record.id, record.event)
        except InvalidLog, msgspec.DecodeError:
            self.last_id = record.id
            return False
        return follows

    def _grow(self, event_id: int, event: events.Delta) -> None:
        if not event.delta:
            raise InvalidLog(f"event {event_id} is an empty delta")
        kind = TextPart if isinstance(event, events.TextDelta) else ReasoningPart
        if type(self._growing) is not kind:
            self._add_growth()
            self._growing = kind(str(event_id))
            self._answer.parts.append(self._growing)
        self._growth += event.delta.encode()

    def _note(self, event_id: int, event: events.Aside) -> None:
        answer = self._answer
        if isinstance(event, events.Resumed):
            answer.resumptions += 1
        elif isinstance(event, events.Fallback):
            answer.answered_by = event.model
        else:
            self._keep(event_id, event)

    def _keep(self, event_id: int, event: events.Item) -> None:
        kind = ITEM_KINDS[type(event)]
        items = getattr(self._answer, kind.field)
        if kind not in self._places:
            setattr(self._answer, kind.field, items := items.copy())  # the given answer may share its lists
            self._places[kind] = {getattr(item, kind.key): at for at, item in enumerate(items)}
        at = self._places[kind].setdefault(getattr(event, kind.key), len(items))
        if is_removal(event):
            del items[at : at + 1], self._places[kind]
        else:
            first_id = items[at].first_event_id if at < len(items) else str(event_id)
            items[at : at + 1] = [kind.item(first_id, *msgspec.structs.astuple(event))]

    def _settle(self, event_id: int, event: events.Event) -> Trigger:
        answer = self._answer
        match event:
            case events.Done() | events.Cancelled() | events.Error():
                return self._end(event)
            case events.ToolApproval() | events.ToolStart():
                self._open_call(event_id, event)
            case events.ToolResult():
                self._close_call(event_id, event)
            case events.InputRequest():
                self._open_question(event_id, event)
            case events.InputResult():
                self._close_question(event_id, event)
            case events.Recovered():
                self._withdraw(event_id, event.keep)
            case events.HistoryTrimmed():
                answer.omitted_turns, answer.summary = event.turns, event.summary or None
            case events.Output():
                answer.output = event.value
        running = any(call.status == "running" for call in self._open_calls.values())
        return Trigger.WAIT if (self._open_calls or self._open_questions) and not running else Trigger.WORK

    def _withdraw(self, event_id: int, keep: str) -> None:
        answer = self._answer
        if not (keep.isdecimal() and 0 < int(keep) <= int(answer.settled_event_id)):
            raise InvalidLog(f"event {event_id} keeps {keep}, not {answer.settled_event_id} or earlier")
        answer.parts = [part for part in answer.parts if not _said_after(part, int(keep))]
        answer.recoveries += 1

    def _open_call(self, event_id: int, event: events.ToolApproval | events.ToolStart) -> None:
        key = event.tool_call_id
        call = self.calls.get(key)
        if call is None:
            call = ToolPart(str(event_id), key, event.name, event.input, "awaiting_approval", None)
            self.calls[key] = self._open_calls[key] = call
            self._answer.parts.append(call)
        elif isinstance(event, events.ToolApproval) or call.status != "awaiting_approval":
            raise InvalidLog(f"event {event_id} opens a call a second time")
        if isinstance(event, events.ToolStart):
            call.status, call.decided_by = "running", event.decided_by
        else:
            call.approver, call.front_end = event.approver, event.front_end

    def _close_call(self, event_id: int, event: events.ToolResult) -> None:
        if not (call := self._open_calls.pop(event.tool_call_id, None)):
            raise InvalidLog(f"event {event_id} is a result for a call that is not open")
        call.status, call.output, call.undecided = event.status, event.output, event.undecided
        call.decided_by, call.source_ids = event.decided_by or call.decided_by, event.source_ids

    def _open_question(self, event_id: int, event: events.InputRequest) -> None:
        key = event.request_id
        if key in self.questions:
            raise InvalidLog(f"event {event_id} asks a question a second time")
        question = InputPart(str(event_id), key, event.question, event.schema, "awaiting_input", None)
        self.questions[key] = self._open_questions[key] = question
        self._answer.parts.append(question)

    def _close_question(self, event_id: int, event: events.InputResult) -> None:
        if not (question := self._open_questions.pop(event.request_id, None)):
            raise InvalidLog(f"event {event_id} is a result for a question that is not open")
        question.status, question.value, question.decided_by = event.status, event.value, event.decided_by

    def _end(self, event: events.Terminal) -> Trigger:
        for key in self._open_calls:
            raise InvalidLog(f"the log ends without a result for call {key}")
        for key in self._open_questions:
            raise InvalidLog(f"the log ends without a result for question {key}")
        answer = self._answer
        answer.usage = event.usage
        if isinstance(event, events.Done):
            answer.finish_reason = event.finish_reason
        elif isinstance(event, events.Error):
            answer.error = Failure(event.message, event.code)
        else:
            answer.stopped_by, answer.taken_back = event.by or None, event.taken_back
        return Trigger(event.type)

    def _add_growth(self) -> None:
        if self._growing and self._growth:
            self._growing.text += self._growth.decode()
            self._growth.clear()


def _said_after(part: Part, event_id: int) -> bool:
    return isinstance(part, Prose) and int(part.first_event_id) > event_id
