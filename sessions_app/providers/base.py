"""What a provider is: a translator. Tools, history, timeouts and retries are done above it."""

from collections.abc import AsyncGenerator, Callable, Sequence
from enum import StrEnum
from typing import Any, Literal, Protocol

import msgspec

from ..conf import Model
from ..protocol.events import Delta, FinishReason, Usage
from ..protocol.sources import Source
from ..protocol.transcript import Turn
from ..tools import Tool


class Prefill(StrEnum):
    """What a server does with a request's `prefix`."""

    NEVER = "never"  # ignores or refuses it
    PERHAPS = "perhaps"
    ECHOES = "echoes"  # says it again, and goes on
    CONTINUES = "continues"  # is known to go on from it, if it takes the request at all


class Quirks(msgspec.Struct, frozen=True):
    """What a server's refusals have shown that it needs."""

    params: dict[str, Any] = {}  # over the entry's `PARAMS`, where None removes one
    hand_back: Literal["all", "current", "none"] = "all"  # the turns whose reasoning and signatures it gets
    wants_reasoning: bool = False
    wants_signatures: bool = False
    short_ids: bool = False
    single_calls: bool = False
    no_empty_text: bool = False
    no_system_role: bool = False
    no_output_schema: bool = False
    plain_schemas: bool = False
    most_tools: int | None = None


class ModelRequest(msgspec.Struct, kw_only=True):
    model: Model
    instructions: str = ""  # the system prompt
    turns: list[Turn]  # ready to send; the last is the current one, with its steps so far
    tools: Sequence[Tool] = ()
    # A JSON schema for the reply. The instructions state it too, so a provider may ignore it.
    output_schema: dict[str, Any] | None = None
    # The start of the reply, said before it was cut short. A provider that ignores it starts afresh.
    prefix: str = ""
    sources_before: int = 0  # how many numbers the answer has given to sources already
    quirks: Quirks = Quirks()
    # Seconds to leave the socket unread after each read: a busy worker takes tokens in batches.
    pace: Callable[[], float] = float


class ToolCall(msgspec.Struct):
    """A whole call, as the model wrote it."""

    name: str
    arguments: str
    provider_id: str = ""
    extra: Any = None


class Finish(msgspec.Struct, omit_defaults=True):
    reason: FinishReason
    extra: Any = None  # comes back as the step's `extra` in later requests
    sources: list[Source] = []  # that the server reported, in the order of the text's numbers
    cited_from: int = 1  # the number by which the text cites the first of them; 0 if it uses no numbers


class Working(msgspec.Struct):
    """Progress with nothing to show yet, such as part of a call's arguments."""

    size: int = 0  # in bytes


class ToolsLeftOut(Working, kw_only=True):
    """The server takes fewer tools than the request had."""

    count: int


Output = Delta | ToolCall | Usage | Working | Finish


class ProviderError(Exception):
    """The message is shown to the user, so it must hold no key."""

    def __init__(
        self,
        message: str,
        code: str = "model_error",
        retryable: bool = False,
        retry_after: float | None = None,
        *,
        said: str = "",
        status: int = 0,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retryable = retryable
        self.retry_after = retry_after
        self.said = said  # the server's own words and codes, to learn from
        self.status = status  # 0 if it is no reply of a server


class Provider(Protocol):
    """Built from a `conf.Model`, and kept for the later requests of an equal one.

    One that reads `prefix` also has `async def prefill(self) -> Prefill`.
    """

    def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        """Yield one reply, with a `Finish` if it is whole. Closing the generator closes the request."""

    async def close(self) -> None: ...


async def prefill_of(provider: Provider) -> Prefill:
    ask = getattr(provider, "prefill", None)
    return Prefill(await ask()) if ask else Prefill.NEVER
