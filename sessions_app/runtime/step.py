"""One request to the model: its text goes to the log, and its calls come back."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable

import msgspec

from ..conf import config
from ..protocol.events import Delta, Usage
from ..protocol.text import estimate_tokens
from ..providers.base import Finish, ModelRequest, Provider, ProviderError, ToolCall
from ..providers.failures import check_call_count, cut_off
from ..store.writer import Log
from ..tools.arguments import nested_too_deeply
from .lease import Lease
from .timing import IdleTimer

logger = logging.getLogger(__name__)

RETRY_SECONDS = (0.5, 1.0, 2.0)
LONGEST_RETRY_SECONDS = 60  # a person would rather be told than wait longer


class Reply(msgspec.Struct):
    calls: list[ToolCall]
    finish: Finish

    @property
    def cut_off(self) -> bool:
        return self.finish.reason in ("length", "content_filter")


async def say(log: Log, delta: Delta) -> None:
    """Record a delta, within the answer's size and the writer's buffer."""
    log.say(delta)
    check_size(log.size)
    if log.full:
        await log.committed()


def check_size(answer_bytes: int) -> None:
    if answer_bytes > (limit := config().max_answer_bytes):
        raise ProviderError(f"The answer grew past the limit of {limit:,} bytes.", "answer_too_long")


class ModelStep:
    def __init__(self, provider: Provider, request: ModelRequest, log: Log, input_tokens: int) -> None:
        self._provider = provider
        self._request = request
        self._log = log
        self._input_tokens = input_tokens  # an estimate
        self._bytes_before = log.text_bytes
        self._unshown_bytes = 0
        self._reported: Usage | None = None
        self._charged = False  # a request is under way, or got as far as a token
        self._began = False
        self._whole = False

    @property
    def usage(self) -> Usage | None:
        """What the provider reported, or else an estimate; nothing if it refused the request."""
        if not self._charged:
            return None
        if self._reported and self._whole:
            return self._reported
        so_far = self._reported or Usage(self._input_tokens, 0)
        written = estimate_tokens(self._log.text_bytes - self._bytes_before + self._unshown_bytes)
        return Usage(so_far.input_tokens, max(so_far.output_tokens, written), estimated=True)

    async def run(self, lease: Lease, on_stall: Callable[[], None]) -> Reply:
        """A failure is retried only before the first token: later, the reply would be said twice."""
        pauses = iter(RETRY_SECONDS)
        while True:
            await lease.until_fresh()
            try:
                return await self._ask(on_stall)
            except ProviderError as error:
                self._charged = self._began
                pause = next(pauses, None)
                if self._began or not error.retryable or pause is None:
                    raise
                pause = pause * random.uniform(0.75, 1.25) if error.retry_after is None else error.retry_after
                if pause > LONGEST_RETRY_SECONDS:
                    raise ProviderError(f"{error.message} Try again in {pause:,.0f} s.", error.code) from None
                logger.info("session=%s %s: retrying in %.1f s", self._log.session.id, error.code, pause)
            await asyncio.sleep(pause)

    async def _ask(self, on_stall: Callable[[], None]) -> Reply:
        calls, finish = [], None
        self._charged, self._reported = True, None
        stall = IdleTimer(config().stall_seconds, on_stall)
        try:
            async with contextlib.aclosing(self._provider.stream(self._request)) as outputs:
                async for output in outputs:
                    if isinstance(output, Delta):
                        if not output.delta:
                            continue
                        self._began = True
                        await say(self._log, output)
                    elif isinstance(output, Usage):
                        self._reported = output
                        continue
                    elif isinstance(output, Finish):
                        finish = output
                    elif isinstance(output, ToolCall):
                        self._began = True
                        calls.append(output)
                        check_call_count(len(calls))
                    else:
                        self._began = True
                        self._unshown_bytes += output.size
                        check_size(self._log.size + self._unshown_bytes)
                    stall.touch()
        finally:
            stall.cancel()
        if not finish:
            raise cut_off()
        self._whole = True
        if any(nested_too_deeply(each.extra) for each in calls) or nested_too_deeply(finish.extra):
            raise ProviderError(
                "The model's reply holds data that is nested too deeply to store.", "model_protocol"
            )
        return Reply(calls, finish)
