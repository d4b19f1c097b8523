"""An answer and its parts: what a log folds to."""

from typing import Any, Literal, NamedTuple, get_args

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
    front_end: bool = False
    decided_by: str = ""
    undecided: bool = False
    source_ids: list[str] = []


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


class _Item(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The fields of its latest event, at the place of its first."""

    first_event_id: str


class SourceItem(_Item, frozen=True):
    source_id: str
    title: str
    url: str
    snippet: str = ""


class Datum(_Item, frozen=True):
    name: str
    data_id: str
    value: Any


class FileItem(_Item, frozen=True):
    file_id: str
    name: str
    media_type: str
    size: int
    tool_call_id: str = ""


Item = SourceItem | Datum | FileItem


class ItemKind(NamedTuple):
    item: type[Item]
    field: str  # the answer's list of them
    key: str  # the field that tells one from another


ITEM_KINDS: dict[type[events.Item], ItemKind] = {
    events.Source: ItemKind(SourceItem, "sources", "source_id"),
    events.Data: ItemKind(Datum, "data", "data_id"),
    events.File: ItemKind(FileItem, "output_files", "file_id"),
}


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
    sources: list[SourceItem] = []
    data: list[Datum] = []
    output_files: list[FileItem] = []  # a snapshot's `files` are those of the prompt
    stopped_by: str | None = None
    taken_back: bool = False

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def items(self) -> list[Item]:
        """Those of every kind, in the log's order."""
        every = [item for kind in ITEM_KINDS.values() for item in getattr(self, kind.field)]
        return sorted(every, key=lambda item: int(item.first_event_id))


def event_of(item: Item) -> events.Item:
    [event] = [event for event, kind in ITEM_KINDS.items() if kind.item is type(item)]
    return event(*msgspec.structs.astuple(item)[1:])


def decode_answer(saved: str) -> Answer:
    """A saved fold, without the kinds of part that only a later release knows."""
    try:
        return msgspec.json.decode(saved, type=Answer)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(saved, type=dict[str, Any])
        parts = msgspec.convert(fields.get("parts", []), list[dict[str, Any]])
        known = [part for part in parts if part.get("type") in _PART_TYPES]
        return msgspec.convert(fields | {"parts": known}, Answer)
