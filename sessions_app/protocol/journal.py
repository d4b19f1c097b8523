"""What a run stores off the wire, so that any worker can run its code again and get the same results.

A record is committed together with the events that were appended beside it. Records count from 1,
and `of` is the number of the earlier record that one belongs to.
"""

from typing import Any

import msgspec

from .events import Usage


class _Record(msgspec.Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


class Began(_Record, frozen=True, tag="began"):
    """An operation, such as a step, a tool call or a request to the model."""

    kind: str
    name: str
    after: int  # the id of the log's last event at that moment
    ref: str = ""  # the id of its call or question in the log


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """An exception, as far as it can be stored."""

    type: str  # `module:qualname`
    args: list[Any] = []
    attributes: dict[str, Any] = {}


class Ended(_Record, frozen=True, tag="ended"):
    of: int
    value: Any = None
    fault: Fault | None = None
    dropped: bool = False  # the run's own code cancelled it, for example with a timeout


class Ran(_Record, frozen=True, tag="ran"):
    """An operation that has begun may have taken effect, unless the latest of these says no."""

    of: int
    maybe: bool


class Spoke(_Record, frozen=True, tag="spoke"):
    """The text after this event is the operation's own, to be withdrawn if it is run again."""

    of: int
    after: int


class Requested(_Record, frozen=True, tag="requested"):
    """A request went to a model. Without a `Used`, its worker died, and it is charged as an estimate."""

    model: str
    input_tokens: int  # an estimate
    said_bytes: int  # the log's text before it
    prices: tuple[float, float, float] = (0, 0, 0)  # for a million tokens: input, cached input, output


class Used(_Record, frozen=True, tag="used"):
    of: int
    usage: Usage | None = None  # None: refused, and so free


class Instructions(_Record, frozen=True, tag="instructions"):
    text: str


class Claimed(_Record, frozen=True, tag="claimed"):
    """A worker took the session over after a crash, and found it this far."""

    crashes: int = 0
    endings: int = 0  # of operations, and of the answer
    length: int = 0  # of its text and reasoning
    withdrawals: int = 0


JournalEntry = Began | Ended | Ran | Spoke | Requested | Used | Instructions | Claimed

decode_entry = msgspec.json.Decoder[JournalEntry](JournalEntry).decode


def cost_of(request: Requested, usage: Usage) -> float:
    fresh, cached, written = request.prices
    read = min(usage.cached_input_tokens, usage.input_tokens)
    return ((usage.input_tokens - read) * fresh + read * cached + usage.output_tokens * written) / 1e6
