"""A log as text for a person, in which no model or user can give the terminal a command."""

import math
import re
from collections.abc import Iterator

import msgspec

from ..protocol import events, items
from ..protocol.answer import event_of
from ..protocol.events import Record
from ..protocol.fold import Answer, InputPart, ReasoningPart, TextPart, ToolPart
from ..protocol.request import File
from ..store.log import Entry
from ..store.log_file import readable
from ..store.packs import UNREADABLE

# Controls other than tab and line feed, line separators, and the bidirectional overrides and isolates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CUT_SHORT = {
    "length": "cut off: the model reached its length limit",
    "content_filter": "cut off by the model's content filter",
}


def harmless(text: str) -> str:
    """Unsafe characters as `\\uXXXX`, which also leaves JSON with the same value."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def attachments(files: object) -> str:
    """A line for each of the prompt's files. An exported log may hold anything here, or nothing."""
    found = msgspec.convert(files or [], list[File])
    return "".join(
        harmless(f"[attached: {each.name} ({each.media_type}, {each.size:,} bytes)]\n") for each in found
    )


def without_withdrawn(entries: list[Entry]) -> list[Entry]:
    """The entries without the deltas that a `recovered` among them takes back."""
    kept: list[Entry] = []
    keep = math.inf  # the least of those that later recoveries keep
    for entry in reversed(entries):
        record = entry.record
        if record.type == "recovered" and isinstance(event := readable(record).event, events.Recovered):
            keep = min(keep, int(event.keep) if event.keep.isdecimal() else keep)
        if not (record.type.endswith("_delta") and record.id > keep):
            kept.append(entry)
    return kept[::-1]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _by(name: str | None) -> str:
    return f" by {name}" if name else ""


class Transcript:
    """The answer's text as it is, and all else on lines in square brackets."""

    def __init__(self) -> None:
        self._mid_line = False
        self._held = ""  # a carriage return, whose line feed may be in the next delta
        self._reasoning = False
        self._unsettled = False
        self._tools: dict[str, str] = {}

    def of_record(self, record: Record) -> str:
        event = readable(record).event
        if event.type == UNREADABLE:
            return self._aside(f"event {record.id} cannot be read")
        return self._of_event(event)

    def of_answer(self, answer: Answer) -> str:
        return "".join(map(self._of_event, _events_of(answer)))

    def end_line(self) -> str:
        ending = "\n" if self._mid_line else ""
        self._mid_line, self._held = False, ""
        return ending

    def _of_event(self, event: events.Event) -> str:
        if not isinstance(event, events.Delta):
            remark = self._remark_on(event)
            self._unsettled &= isinstance(event, events.Aside)
            return self._aside(remark) if remark else ""
        reasoning = isinstance(event, events.ReasoningDelta)
        label = self._aside("reasoning" if reasoning else "answer") if reasoning != self._reasoning else ""
        self._reasoning, self._unsettled = reasoning, True
        return label + self._say(event.delta)

    def _remark_on(self, event: events.Event) -> str | None:
        match event:
            case events.ToolApproval():
                self._tools[event.tool_call_id] = event.name
                return f"asking approval for {event.name} {_json(event.input)}"
            case events.ToolStart():
                self._tools[event.tool_call_id] = event.name
                approved = f", approved by {event.decided_by}" if event.decided_by else ""
                return f"calling {event.name} {_json(event.input)}{approved}"
            case events.ToolResult():
                name = self._tools.get(event.tool_call_id, event.tool_call_id)
                if event.undecided:
                    return f"{name} did not run: nobody decided"
                denier = event.decided_by if event.status == "denied" else ""
                return f"{name} {event.status}{_by(denier)}: {event.output}"
            case events.InputRequest():
                return f"asking: {event.question}"
            case events.InputResult() if event.status == "answered":
                return f"answered{_by(event.decided_by)}: {_json(event.value)}"
            case events.InputResult():
                return "nobody answered"
            case events.Output():
                return f"output: {_json(event.value)}"
            case _ if isinstance(event, events.Item):
                return None if items.is_removal(event) else items.line_of(event)
            case events.Resumed():
                return "resumed after an interruption"
            case events.Fallback():
                return f"falling back to the model {event.model}"
            case events.Recovered():
                withdrawn = ", which withdrew the unfinished text above" if self._unsettled else ""
                return f"recovered by a new producer{withdrawn}"
            case events.HistoryTrimmed():
                return f"the oldest {event.turns} turns did not fit the model's context"
            case events.Done():
                return _CUT_SHORT.get(event.finish_reason)
            case events.Cancelled():
                return f"cancelled{_by(event.by)}"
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
        elif isinstance(part, InputPart):
            yield events.InputRequest(part.request_id, part.question, part.schema)
            if part.status != "awaiting_input":
                yield events.InputResult(part.request_id, part.status, part.value, part.decided_by)
        else:
            yield from _events_of_call(part)
    yield from map(event_of, answer.items)
    if answer.answered_by:
        yield events.Fallback(answer.answered_by)
    if answer.output is not None:
        yield events.Output(answer.output)
    if answer.error:
        yield events.Error(answer.error.message, answer.error.code)
    elif answer.finish_reason:
        yield events.Done(answer.finish_reason)
    else:
        yield events.Cancelled(by=answer.stopped_by or "")


def _events_of_call(call: ToolPart) -> Iterator[events.Event]:
    if call.status in ("denied", "awaiting_approval"):
        yield events.ToolApproval(call.tool_call_id, call.name, call.input)
    else:
        yield events.ToolStart(call.tool_call_id, call.name, call.input, call.decided_by)
    if call.status != "running" and call.status != "awaiting_approval":
        yield events.ToolResult(
            call.tool_call_id, call.status, call.output or "", call.decided_by, call.undecided
        )
