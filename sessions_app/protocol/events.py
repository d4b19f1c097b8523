"""The events of a log, and the two forms in which one is kept."""

from typing import Any, Literal, Self, get_args

import msgspec

ToolStatus = Literal["ok", "error", "denied", "interrupted"]
FinishReason = Literal["stop", "length", "content_filter", "unknown"]


class Usage(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    input_tokens: int
    output_tokens: int
    estimated: bool = False
    cached_input_tokens: int = 0  # a part of `input_tokens`

    def __add__(self, other: Self) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.estimated or other.estimated,
            self.cached_input_tokens + other.cached_input_tokens,
        )


class _Event(msgspec.Struct, frozen=True, tag_field="type", rename="camel", omit_defaults=True):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Start(_Event, frozen=True, tag="start"):
    model: str


class TextDelta(_Event, frozen=True, tag="text_delta"):
    delta: str


class ReasoningDelta(_Event, frozen=True, tag="reasoning_delta"):
    delta: str


class ToolApproval(_Event, frozen=True, tag="tool_approval"):
    tool_call_id: str
    name: str
    input: Any
    approver: str = ""  # the permission that it takes to decide
    front_end: bool = False  # the client runs this tool, and gives its output in place of an approval


class ToolStart(_Event, frozen=True, tag="tool_start"):
    tool_call_id: str
    name: str
    input: Any
    decided_by: str = ""


class ToolResult(_Event, frozen=True, tag="tool_result"):
    tool_call_id: str
    status: ToolStatus
    output: str
    decided_by: str = ""
    undecided: bool = False  # with `denied`: the answer ended before anyone decided
    source_ids: list[str] = []  # of the sources that it gave, which come before it in the log


class InputRequest(_Event, frozen=True, tag="input_request"):
    request_id: str
    question: str
    schema: dict[str, Any]


class InputResult(_Event, frozen=True, tag="input_result"):
    request_id: str
    status: Literal["answered", "unanswered"]
    value: Any = None
    decided_by: str = ""


class Output(_Event, frozen=True, tag="output"):
    value: Any


class Data(_Event, frozen=True, tag="data"):
    """A later one with the same id replaces it, or with a null value removes it."""

    name: str
    data_id: str
    value: Any


class Source(_Event, frozen=True, tag="source"):
    """The text cites it as `[source_id]`. A later one with the same id replaces it."""

    source_id: str
    title: str
    url: str  # http, https, a path on this site, or empty
    snippet: str = ""


class File(_Event, frozen=True, tag="file"):
    """A stored file that the answer hands to the user."""

    file_id: str
    name: str
    media_type: str
    size: int
    tool_call_id: str = ""


class Settled(_Event, frozen=True, tag="settled"):
    """The text so far will not be withdrawn."""


class Resumed(_Event, frozen=True, tag="resumed"):
    """The answer goes on from where it was interrupted."""


class Fallback(_Event, frozen=True, tag="fallback"):
    model: str


class Recovered(_Event, frozen=True, tag="recovered"):
    """The text after event `keep` is withdrawn."""

    keep: str


class HistoryTrimmed(_Event, frozen=True, tag="history_trimmed"):
    """The oldest `turns` of the branch did not fit the model's context."""

    turns: int
    summary: str = ""


class Done(_Event, frozen=True, tag="done"):
    finish_reason: FinishReason
    usage: Usage | None = None


class Cancelled(_Event, frozen=True, tag="cancelled"):
    usage: Usage | None = None
    by: str = ""
    taken_back: bool = False  # it was still queued, so no model is told of it


class Error(_Event, frozen=True, tag="error"):
    message: str
    code: str
    usage: Usage | None = None


class Unknown(msgspec.Struct, frozen=True):
    """An event of a later release, as during a rolling deploy."""

    type: str


Delta = TextDelta | ReasoningDelta
ToolEvent = ToolApproval | ToolStart | ToolResult
InputEvent = InputRequest | InputResult
Item = Source | Data | File  # each is kept in a list of the answer, beside its parts
# These may come in the middle of a text, and do not end it.
Aside = Resumed | Fallback | Item
Terminal = Done | Cancelled | Error
Known = (
    Start | Delta | ToolEvent | InputEvent | Aside | Output | Settled | Recovered | HistoryTrimmed | Terminal
)
Event = Known | Unknown

TERMINAL_TYPES = frozenset({"done", "cancelled", "error"})
KNOWN_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(Known))

_decode_known = msgspec.json.Decoder[Known](Known).decode


def decode_event(data: str | bytes) -> Event:
    try:
        return _decode_known(data)
    except msgspec.ValidationError:
        unknown = msgspec.json.decode(data, type=Unknown)
        if unknown.type in KNOWN_TYPES:
            raise
        return unknown


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is stored with an event and kept off the wire."""

    # On the first event that each worker writes: its name, and when it took the session.
    worker: str = ""
    claimed_at: int = 0
    ends_step: bool = False  # on a model step's first call, or on the `done` that follows the step
    step_extra: Any = None  # what the provider wants back with the step, such as signatures
    fallback: str = ""  # the model that gave the step, if not the session's
    provider_call_id: str = ""
    call_extra: Any = None


class Record(msgspec.Struct, frozen=True, gc=False):
    """A committed event, encoded once for every reader."""

    id: int
    type: str
    data: str  # the event's JSON, without its id

    @classmethod
    def of(cls, event_id: int, event: Event) -> Self:
        return cls(event_id, event.type, msgspec.json.encode(event).decode())

    @property
    def event(self) -> Event:
        return decode_event(self.data)

    @property
    def json(self) -> str:
        return f'{{"id":"{self.id}",{self.data[1:]}'

    @property
    def frame(self) -> str:
        return f"id: {self.id}\nevent: ai\ndata: {self.json}\n\n"


PING_FRAME = "event: ping\ndata: {}\n\n"
