"""One request to the model: its text goes to the log, and its calls come back."""

import contextlib
from collections.abc import Callable

import msgspec

from ..conf import config
from ..protocol.events import Delta, Usage
from ..protocol.text import byte_length, estimate_tokens
from ..providers.base import Finish, ModelRequest, Provider, ProviderError, ToolCall
from ..store.writer import Log
from .timing import IdleTimer


class Reply(msgspec.Struct):
    calls: list[ToolCall]
    finish: Finish


async def say(log: Log, delta: Delta) -> None:
    """Record a delta, within the answer's size and the writer's buffer."""
    log.say(delta)
    if log.text_bytes > (limit := config().max_answer_bytes):
        raise ProviderError(f"The answer grew past the limit of {limit:,} bytes.", "answer_too_long")
    if log.full:
        await log.committed()


class ModelStep:
    def __init__(self, provider: Provider, request: ModelRequest, log: Log) -> None:
        self._provider = provider
        self._request = request
        self._log = log
        self._bytes_before = log.text_bytes
        self._reported: Usage | None = None

    @property
    def usage(self) -> Usage:
        """What the provider reported, or else an estimate."""
        if self._reported:
            return self._reported
        sent = sum(byte_length(turn.prompt) for turn in self._request.turns)
        return Usage(estimate_tokens(sent), estimate_tokens(self._log.text_bytes - self._bytes_before), True)

    async def run(self, on_stall: Callable[[], None]) -> Reply:
        calls, finish = [], None
        stall = IdleTimer(config().stall_seconds, on_stall)
        try:
            async with contextlib.aclosing(self._provider.stream(self._request)) as outputs:
                async for output in outputs:
                    if isinstance(output, Delta):
                        await say(self._log, output)
                    elif isinstance(output, ToolCall):
                        calls.append(output)
                    elif isinstance(output, Usage):
                        self._reported = output
                    elif isinstance(output, Finish):
                        finish = output
                    stall.touch()
        finally:
            stall.cancel()
        if not finish:
            raise ProviderError("The model's reply broke off before its end.", "model_cut_off")
        return Reply(calls, finish)
