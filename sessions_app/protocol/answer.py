"""An answer and its parts: what a log folds to."""

from typing import Any, Literal, get_args

import msgspec

from . import events
from .phases import Phase


class _Part(msgspec.Struct, tag_field="type", rename="camel"):
    first_event_id: str


class TextPart(_Part, tag="text"):
    text: str = ""


class ReasoningPart(_Part, tag="reasoning"):
    text: str = ""


class ToolPart(_Part, tag="tool", omit_defaults=True):
    tool_call_id: str
    name: str
    input: Any
    status: Literal["awaiting_approval", "running"] | events.ToolStatus
    output: str | None
    approver: str = ""
    decided_by: str = ""
    undecided: bool = False


class InputPart(_Part, tag="input", omit_defaults=True):
    request_id: str
    question: str
    schema: dict[str, Any]
    status: Literal["awaiting_input", "answered", "unanswered"]
    value: Any
    decided_by: str = ""


Prose = TextPart | ReasoningPart
Part = Prose | ToolPart | InputPart

_PART_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(Part))


class Datum(msgspec.Struct, rename="camel"):
    first_event_id: str
    name: str
    data_id: str
    value: Any


class Failure(msgspec.Struct):
    message: str
    code: str


class Answer(msgspec.Struct, rename="camel"):
    phase: Phase = Phase.STREAMING
    last_event_id: str = "0"
    # The last event that is neither a delta nor an aside. The next delta after it starts a new part.
    settled_event_id: str = "0"
    parts: list[Part] = []
    finish_reason: events.FinishReason | None = None
    usage: events.Usage | None = None
    error: Failure | None = None
    recoveries: int = 0
    omitted_turns: int = 0
    summary: str | None = None  # of the omitted turns
    resumptions: int = 0
    answered_by: str | None = None  # a fallback model
    output: Any = None
    data: list[Datum] = []
    stopped_by: str | None = None
    taken_back: bool = False

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))


def decode_answer(saved: str) -> Answer:
    """A saved fold, without the kinds of part that only a later release knows."""
    try:
        return msgspec.json.decode(saved, type=Answer)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(saved, type=dict[str, Any])
        parts = msgspec.convert(fields.get("parts", []), list[dict[str, Any]])
        known = [part for part in parts if part.get("type") in _PART_TYPES]
        return msgspec.convert(fields | {"parts": known}, Answer)
