"""One request to a model: charged, timed, and read to its end."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ... import tracing
from ...conf import config
from ...protocol.events import Delta, Usage
from ...protocol.text import byte_length, estimate_tokens
from ...providers.base import Finish, ModelRequest, Provider, ProviderError, ToolCall, ToolsLeftOut
from ...providers.failures import check_call_count, cut_off
from ...tools.arguments import nested_too_deeply
from .. import spans
from ..timing import IdleTimer
from .listener import Listener, Reply

Say = Callable[[Delta], Awaitable[None]]


@dataclass
class Request:
    """Passes a provider's outputs to the listener, and records what the request cost however it ends."""

    provider: Provider
    content: ModelRequest
    input_tokens: int  # an estimate
    listener: Listener
    say: Say
    on_begin: Callable[[], None] = lambda: None

    began: bool = False  # the model has written something, so the request is paid for
    reported: Usage | None = None
    _said_bytes: int = 0
    _unshown_bytes: int = 0

    async def send(self) -> Reply:
        await self.listener.begin_request(self.content.model, self.input_tokens)
        try:
            reply = await self._traced()
        except BaseException as error:
            refused = isinstance(error, ProviderError) and not self.began and error.code != "stalled"
            self.listener.end_request(None if refused else self._estimate())
            raise
        self.listener.end_request(self.reported or self._estimate())
        if nested_too_deeply(reply.finish.extra) or any(
            nested_too_deeply(call.extra) for call in reply.calls
        ):
            message = "The model's reply holds data that is nested too deeply to store."
            raise ProviderError(message, "model_protocol")
        return reply

    async def _traced(self) -> Reply:
        model, reply = self.content.model, None
        with tracing.span(f"chat {model.model}", calls_out=True) as span:
            try:
                return (reply := await self._read_unless_stalled())
            finally:
                span.set(
                    lambda: spans.of_request(model, self.reported, reply.finish.reason if reply else None)
                )

    def _estimate(self) -> Usage:
        so_far = self.reported or Usage(self.input_tokens, 0)
        written = estimate_tokens(self._said_bytes + self._unshown_bytes)
        return replace(so_far, output_tokens=max(so_far.output_tokens, written), estimated=True)

    async def _read_unless_stalled(self) -> Reply:
        seconds, deadline = config().stall_seconds, asyncio.timeout(None)
        stall = IdleTimer(seconds, lambda: None if deadline.expired() else deadline.reschedule(0))
        try:
            async with deadline:
                return await self._read(stall)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ProviderError(f"The model made no progress for {seconds:g} s.", "stalled") from None
        finally:
            stall.cancel()

    async def _read(self, stall: IdleTimer) -> Reply:
        calls, finish = [], None
        async with contextlib.aclosing(self.provider.stream(self.content)) as outputs:
            async for output in outputs:
                if isinstance(output, Delta):
                    if not output.delta:
                        continue
                    if not self.began:
                        self._begin()
                    self._said_bytes += byte_length(output.delta)
                    await self.say(output)
                elif isinstance(output, Usage):
                    self.reported = output
                    continue
                elif isinstance(output, ToolsLeftOut):
                    self.listener.show("tools_left_out", {"count": output.count})
                elif isinstance(output, Finish):
                    finish = output
                elif isinstance(output, ToolCall):
                    self._begin()
                    calls.append(output)
                    check_call_count(len(calls))
                elif output.size:
                    self._begin()
                    self._unshown_bytes += output.size
                    self.listener.check_size(self._unshown_bytes)
                stall.touch()
        if not finish:
            raise cut_off()
        self._begin()
        return Reply(finish, calls)

    def _begin(self) -> None:
        if not self.began:
            self.began = True
            self.on_begin()
