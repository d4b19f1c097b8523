"""One reply: its text goes to the listener, and its calls come back."""

import asyncio
import contextlib
import logging
import random

from ...conf import config
from ...protocol.events import Delta, Usage
from ...protocol.text import byte_length, estimate_tokens
from ...providers.base import Finish, ModelRequest, Provider, ProviderError, ToolCall
from ...providers.failures import check_call_count, cut_off
from ...tools.arguments import nested_too_deeply
from ..history import History
from ..services import Services
from ..timing import IdleTimer
from .listener import Asking, Listener, Reply

logger = logging.getLogger(__name__)

RETRY_SECONDS = (0.5, 1.0, 2.0)
LONGEST_RETRY_SECONDS = 60  # a person would rather be told than wait longer


async def ask(asking: Asking, listener: Listener, services: Services) -> Reply:
    """A failure is retried only before the first token: later, the reply would be said twice."""
    if listener.interrupted:
        listener.withdraw()
    history = History(asking.model, asking.tools, [*asking.earlier, *asking.current[:-1]])
    turns, input_tokens = history.ending_with(asking.current[-1])
    listener.trimmed(history.omitted)
    request = ModelRequest(
        model=asking.model,
        instructions=asking.instructions,
        turns=turns,
        tools=asking.tools,
        output_schema=asking.output_schema,
        pace=services.pace,
    )
    pauses = iter(RETRY_SECONDS)
    while True:
        provider = asking.provider or await services.providers.for_model(asking.model)
        sending = _Request(provider, request, listener, input_tokens)
        try:
            return await sending.run()
        except ProviderError as error:
            pause = next(pauses, None)
            if sending.began or not error.retryable or pause is None:
                raise
            pause = pause * random.uniform(0.75, 1.25) if error.retry_after is None else error.retry_after
            if pause > LONGEST_RETRY_SECONDS:
                raise ProviderError(f"{error.message} Try again in {pause:,.0f} s.", error.code) from None
            logger.info("session=%s %s: retrying in %.1f s", listener.session_id, error.code, pause)
        await asyncio.sleep(pause)


class _Request:
    def __init__(
        self, provider: Provider, request: ModelRequest, listener: Listener, input_tokens: int
    ) -> None:
        self.began = False
        self._provider = provider
        self._request = request
        self._listener = listener
        self._input_tokens = input_tokens  # an estimate
        self._said_bytes = self._unshown_bytes = 0
        self._reported: Usage | None = None

    async def run(self) -> Reply:
        await self._listener.begin_request(self._request.model, self._input_tokens)
        try:
            reply = await self._read()
        except BaseException as error:
            refused = isinstance(error, ProviderError) and not self.began
            self._listener.end_request(None if refused else self._estimate())
            raise
        self._listener.end_request(self._reported or self._estimate())
        if nested_too_deeply(reply.finish.extra) or any(
            nested_too_deeply(each.extra) for each in reply.calls
        ):
            raise ProviderError(
                "The model's reply holds data that is nested too deeply to store.", "model_protocol"
            )
        return reply

    def _estimate(self) -> Usage:
        so_far = self._reported or Usage(self._input_tokens, 0)
        written = estimate_tokens(self._said_bytes + self._unshown_bytes)
        return Usage(so_far.input_tokens, max(so_far.output_tokens, written), estimated=True)

    async def _read(self) -> Reply:
        calls, finish, listener = [], None, self._listener
        stall = IdleTimer(config().stall_seconds, listener.stalled)
        try:
            async with contextlib.aclosing(self._provider.stream(self._request)) as outputs:
                async for output in outputs:
                    if isinstance(output, Delta):
                        if not output.delta:
                            continue
                        self.began = True
                        self._said_bytes += byte_length(output.delta)
                        await listener.say(output)
                    elif isinstance(output, Usage):
                        self._reported = output
                        continue
                    elif isinstance(output, Finish):
                        finish = output
                    elif isinstance(output, ToolCall):
                        self.began = True
                        calls.append(output)
                        check_call_count(len(calls))
                    else:
                        self.began = True
                        self._unshown_bytes += output.size
                        listener.check_size(self._unshown_bytes)
                    stall.touch()
        finally:
            stall.cancel()
        if not finish:
            raise cut_off()
        return Reply(finish, calls)
