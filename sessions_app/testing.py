"""For a host project's own tests: a fake model, and a worker that needs no server."""

import contextlib
import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import msgspec
from asgiref.sync import sync_to_async

from .api import SessionHandle
from .conf import FAKE, Config, Model
from .protocol.events import Record, TextDelta
from .protocol.request import File
from .providers.base import Finish, ModelRequest, Output, ProviderError, ToolCall
from .runtime import inline
from .store import log
from .tools import toolbox

__all__ = ["Call", "Fail", "FakeModel", "arun_sessions", "fake_model", "run_sessions"]


@dataclass(frozen=True)
class Call:
    """The model calls a tool, which really runs."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fail:
    """The model's request fails."""

    message: str = "The fake model failed."
    code: str = "model_error"


Piece = str | Call | Fail


class FakeModel:
    """A provider that gives each request the next of its replies."""

    def __init__(self, replies: Sequence[Piece | list[Piece]]) -> None:
        self.requests: list[ModelRequest] = []
        self._replies = [reply if isinstance(reply, list) else [reply] for reply in replies]
        if not all(isinstance(piece, Piece) for reply in self._replies for piece in reply):
            raise TypeError("A reply must be a string, a Call, a Fail or a list of them.")

    @property
    def prompts(self) -> list[str]:
        return [request.turns[-1].prompt for request in self.requests]

    @property
    def files(self) -> list[list[File]]:
        """Each prompt's files. Their texts are in the prompt, and an image's or a PDF's bytes in `data`."""
        return [list(request.turns[-1].files) for request in self.requests]

    @property
    def instructions(self) -> list[str]:
        return [request.instructions for request in self.requests]

    @property
    def tools(self) -> list[list[str]]:
        return [[tool.name for tool in request.tools] for request in self.requests]

    @property
    def models(self) -> list[Model]:
        """The entry of each request, as `get_model` returned it."""
        return [request.model for request in self.requests]

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        self.requests.append(request)
        if not self._replies:
            raise ProviderError("The fake model has no reply left.", "no_reply_left")
        for piece in self._replies.pop(0):
            if isinstance(piece, Fail):
                raise ProviderError(piece.message, piece.code)
            yield (
                TextDelta(piece)
                if isinstance(piece, str)
                else ToolCall(piece.name, json.dumps(piece.arguments))
            )
        yield Finish("stop")

    async def close(self) -> None:
        pass


_provider: Any = None  # what the faked models name as their provider's class


@contextlib.contextmanager
def fake_model(*replies: Piece | list[Piece]) -> Iterator[FakeModel]:
    """Stand in for every model's provider. Code that follows a session runs it, as no server will."""
    fake = FakeModel(replies)
    offered = vars(Config)["offered_models"]

    def faked(config: Config) -> dict[str, Model]:
        return {
            name: msgspec.structs.replace(entry, provider=FAKE)
            for name, entry in offered.__get__(config, Config).items()
        }

    with (
        mock.patch.object(Config, "offered_models", property(faked)),
        mock.patch(FAKE, lambda model: fake),
        mock.patch.object(toolbox, "servers_named", lambda names, whose: {}),  # no MCP server is reached
        mock.patch.object(SessionHandle, "_without_waiting", _run_and_read),
    ):
        yield fake


def run_sessions(timeout: float = 30) -> None:
    """Be a worker until each stored session has ended or waits for a person."""
    inline.run_sessions(timeout)


arun_sessions = sync_to_async(run_sessions)


def _run_and_read(session: SessionHandle, after: int) -> list[Record]:
    run_sessions()
    return [entry.record for entry in log.entries(session.id, after)]
