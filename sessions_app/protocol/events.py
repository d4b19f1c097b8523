"""The events of a log, and the two forms in which one is kept."""

from typing import Any, Literal, Self

import msgspec

ToolStatus = Literal["ok", "error", "denied", "interrupted"]
FinishReason = Literal["stop", "length", "content_filter", "unknown"]


class Usage(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    input_tokens: int
    output_tokens: int
    estimated: bool = False

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.estimated or other.estimated,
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


class ToolStart(_Event, frozen=True, tag="tool_start"):
    tool_call_id: str
    name: str
    input: Any


class ToolResult(_Event, frozen=True, tag="tool_result"):
    tool_call_id: str
    status: ToolStatus
    output: str


class Recovered(_Event, frozen=True, tag="recovered"):
    keep: str


class HistoryTrimmed(_Event, frozen=True, tag="history_trimmed"):
    """The oldest `turns` of the branch did not fit the model's context."""

    turns: int


class Done(_Event, frozen=True, tag="done"):
    finish_reason: FinishReason
    usage: Usage | None = None


class Cancelled(_Event, frozen=True, tag="cancelled"):
    usage: Usage | None = None


class Error(_Event, frozen=True, tag="error"):
    message: str
    code: str
    usage: Usage | None = None


Delta = TextDelta | ReasoningDelta
ToolEvent = ToolApproval | ToolStart | ToolResult
Terminal = Done | Cancelled | Error
Event = Start | Delta | ToolEvent | Recovered | HistoryTrimmed | Terminal

TERMINAL_TYPES = frozenset({"done", "cancelled", "error"})

decode_event = msgspec.json.Decoder[Event](Event).decode


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is stored with an event and kept off the wire."""

    worker: str = ""  # on `start` and `recovered`
    ends_step: bool = False  # on a model step's first call, or on the `done` that follows the step
    step_usage: Usage | None = None
    step_extra: Any = None  # what the provider wants back with the step, such as signatures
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
