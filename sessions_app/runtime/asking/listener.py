"""What the run asks for, and where the reply goes as it comes."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

import msgspec

from ...conf import Model
from ...protocol.events import Delta, Usage
from ...protocol.transcript import Turn
from ...providers.base import Finish, Provider, ToolCall
from ...tools import Tool
from .earlier import Branch, Cut


class Asking(msgspec.Struct, kw_only=True):
    model: Model
    instructions: str
    branch: Branch | None = None  # the turns before this answer
    earlier: Sequence[Turn] | None = None  # to be sent in place of the branch's
    current: Sequence[Turn]  # this answer so far, without the reply; several if the model was corrected
    tools: Sequence[Tool] = ()
    output_schema: dict[str, Any] | None = None
    background: bool = False  # nobody is waiting, so a rate limit is waited out
    summarise: bool = False
    provider: Provider | None = None  # in place of the model's own
    entry: Callable[[str], Awaitable[Model]] | None = None  # gives a fallback as this session is to use it


class Reply(msgspec.Struct, omit_defaults=True):
    finish: Finish
    calls: list[ToolCall] = []
    text: str = ""  # set by the run
    fallback: str = ""  # the model that gave it, if not the one that was asked

    @property
    def cut_off(self) -> bool:
        return self.finish.reason in ("length", "content_filter")


class Listener(Protocol):
    @property
    def session_id(self) -> object: ...

    @property
    def silent(self) -> bool:
        """Whether the reply's text is kept from readers."""

    @property
    def said(self) -> str:
        """The reply's text so far, whichever worker or request it came from."""

    @property
    def thought(self) -> str:
        """Likewise, its reasoning."""

    @property
    def retold(self) -> bool:
        """Whether `said` is an earlier answer, which the user asked to have continued."""

    @property
    def answered_by(self) -> str | None:
        """The fallback that this answer has changed to."""

    @property
    def source_count(self) -> int: ...

    @property
    def cut(self) -> Cut:
        """What the log says was left out of the history."""

    def say(self, delta: Delta) -> Awaitable[None]: ...

    def resume(self) -> None:
        """The reply goes on from `said`."""

    def withdraw(self) -> None:
        """Take back the reply's text and reasoning."""

    def fall_back(self, model: Model) -> None: ...

    def trimmed(self, cut: Cut) -> None:
        """Logged only if it differs from what the log says."""

    def show(self, name: str, value: Any) -> None:
        """Set a datum of the answer, or remove it with None."""

    async def begin_request(self, model: Model, input_tokens: int) -> None:
        """Wait until a request may be sent, and open its charge."""

    def end_request(self, usage: Usage | None) -> None:
        """Close the charge: with None if the request was refused."""

    def check_size(self, unshown_bytes: int) -> None:
        """End the answer if it has outgrown its limit."""
