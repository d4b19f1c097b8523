"""A log as text for a person, in which no model or user can give the terminal a command."""

import re
from collections.abc import Iterator
from typing import get_args

import msgspec

from ..protocol import events
from ..protocol.events import Record
from ..protocol.fold import Answer, ReasoningPart, TextPart
from ..store.log import Entry

# Controls other than tab and line feed, line separators, and the bidirectional overrides and isolates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(events.Event)}
_CUT_SHORT = {
    "length": "cut off: the model reached its length limit",
    "content_filter": "cut off by the model's content filter",
}


def harmless(text: str) -> str:
    """Unsafe characters as `\\uXXXX`, which also leaves JSON with the same value."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def without_withdrawn(entries: list[Entry]) -> list[Entry]:
    """The entries without the deltas that a `recovered` among them takes back."""
    kept: list[Entry] = []
    for entry in entries:
        while entry.record.type == "recovered" and kept and kept[-1].record.type.endswith("_delta"):
            kept.pop()
        kept.append(entry)
    return kept


class Transcript:
    """The answer's text as it is, and all else on lines in square brackets."""

    def __init__(self) -> None:
        self._mid_line = False
        self._held = ""  # a carriage return, whose line feed may be in the next delta
        self._reasoning = False
        self._unsettled = False
        self._tools: dict[str, str] = {}

    def of_record(self, record: Record) -> str:
        return self._of_event(record.event) if record.type in _KNOWN_TYPES else ""

    def of_answer(self, answer: Answer) -> str:
        return "".join(map(self._of_event, _events_of(answer)))

    def end_line(self) -> str:
        ending = "\n" if self._mid_line else ""
        self._mid_line, self._held = False, ""
        return ending

    def _of_event(self, event: events.Event) -> str:
        if not isinstance(event, events.Delta):
            remark = self._remark_on(event)
            self._unsettled = False
            return self._aside(remark) if remark else ""
        reasoning = isinstance(event, events.ReasoningDelta)
        label = self._aside("reasoning" if reasoning else "answer") if reasoning != self._reasoning else ""
        self._reasoning, self._unsettled = reasoning, True
        return label + self._say(event.delta)

    def _remark_on(self, event: events.Event) -> str | None:
        match event:
            case events.ToolApproval() | events.ToolStart():
                self._tools[event.tool_call_id] = event.name
                verb = "calling" if isinstance(event, events.ToolStart) else "asking approval for"
                return f"{verb} {event.name} {msgspec.json.encode(event.input).decode()}"
            case events.ToolResult():
                name = self._tools.get(event.tool_call_id, event.tool_call_id)
                return f"{name} {event.status}: {event.output}"
            case events.Recovered():
                withdrawn = ", which withdrew the unfinished text above" if self._unsettled else ""
                return f"recovered by a new producer{withdrawn}"
            case events.HistoryTrimmed():
                return f"the oldest {event.turns} turns did not fit the model's context"
            case events.Done():
                return _CUT_SHORT.get(event.finish_reason)
            case events.Cancelled():
                return "cancelled"
            case events.Error():
                return f"failed ({event.code}): {event.message}"
        return None

    def _aside(self, remark: str) -> str:
        return self.end_line() + self._say(f"[{remark}]\n")

    def _say(self, text: str) -> str:
        text = (self._held + text).replace("\r\n", "\n")
        self._held = "\r" if text.endswith("\r") else ""
        self._mid_line = not text.endswith("\n")
        return harmless(text.removesuffix("\r"))


def _events_of(answer: Answer) -> Iterator[events.Event]:
    for part in answer.parts:
        if isinstance(part, TextPart):
            yield events.TextDelta(part.text)
        elif isinstance(part, ReasoningPart):
            yield events.ReasoningDelta(part.text)
        elif part.status != "running" and part.status != "awaiting_approval":
            if part.status != "denied":
                yield events.ToolStart(part.tool_call_id, part.name, part.input)
            else:
                yield events.ToolApproval(part.tool_call_id, part.name, part.input)
            yield events.ToolResult(part.tool_call_id, part.status, part.output or "")
    if answer.error:
        yield events.Error(answer.error.message, answer.error.code)
    else:
        yield events.Done(answer.finish_reason) if answer.finish_reason else events.Cancelled()
