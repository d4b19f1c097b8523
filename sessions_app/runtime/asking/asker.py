"""Getting one model to take a request: by waiting, or by sending less."""

import logging
from functools import partial

from ...providers.base import ModelRequest, Prefill, Provider, ProviderError, prefill_of
from .earlier import Cut
from .fitting import Fitted, Fitter
from .listener import Listener, Reply
from .request import Request, Say
from .retries import Retries
from .summary import Summariser
from .telling import LEFT_OUT, notice

logger = logging.getLogger(__name__)


class Broke(Exception):
    """A reply began, and was cut short by something that may not happen again."""

    def __init__(self, error: ProviderError) -> None:
        self.error = error


class Asker:
    """Sends a request to one model until it is accepted, or no retry and no smaller request is left."""

    def __init__(self, provider: Provider, fitter: Fitter, listener: Listener, background: bool) -> None:
        self.filled_context = (
            False  # the latest reply was cut by the context's end, and there can be more room
        )
        self._provider = provider
        self._fitter = fitter
        self._listener = listener
        self._retries = Retries(listener, background)
        self._summariser = Summariser(provider, fitter, listener)

    async def prefill(self) -> Prefill:
        while True:
            try:
                return await prefill_of(self._provider)
            except ProviderError as error:
                if not await self._retries.wait_after(error):
                    raise

    async def ask(self, wanted: ModelRequest, say: Say, is_usual: bool = True) -> Reply:
        """A request that is not usual may be refused for its form, which no smaller one would cure."""
        attachments = self._fitter.attachments
        while True:
            fitted = self._fitter.fit(wanted)
            cut = await self._summariser.add_to(fitted)
            content = await attachments.filled(fitted.request) if attachments else fitted.request
            on_begin = partial(self._accepted, fitted, cut, content, len(wanted.turns))
            request = Request(self._provider, content, fitted.tokens, self._listener, say, on_begin)
            try:
                reply = await request.send()
            except ProviderError as error:
                await self._prepare_another(wanted, fitted, request, error, is_usual)
            else:
                is_cut = reply.finish.reason == "length"
                self.filled_context = self._fitter.finished(wanted, fitted, request.reported, is_cut)
                return reply

    async def _prepare_another(
        self, wanted: ModelRequest, fitted: Fitted, request: Request, error: ProviderError, is_usual: bool
    ) -> None:
        """Raises unless the request is to be sent again."""
        too_large = error.code == "context_length"
        if request.began:
            self._retries.reset()
            if error.status:  # the server said what is wrong, so it may need a moment
                await self._retries.wait_after(error)
            if error.retryable or (too_large and self._fitter.shrink(wanted, fitted, error)):
                raise Broke(error)
            raise error
        if self._fewer_files(fitted, error, on_a_guess=False):
            return
        if not await self._retries.wait_after(error):
            less = (is_usual or too_large) and (
                self._fewer_files(fitted, error, on_a_guess=True)
                or self._fitter.shrink(wanted, fitted, error)
            )
            if not less:
                raise error
            logger.info("session=%s %s: asking with less", self._listener.session_id, error.code)

    def _fewer_files(self, refused: Fitted, error: ProviderError, on_a_guess: bool) -> bool:
        attachments = self._fitter.attachments
        return attachments is not None and attachments.send_fewer(refused.request, error, on_a_guess)

    def _accepted(self, fitted: Fitted, cut: Cut, content: ModelRequest, own_turns: int) -> None:
        self._fitter.accepted(fitted, cut)
        if attachments := self._fitter.attachments:
            attachments.accepted(content)
            earlier, own = content.turns[:-own_turns], content.turns[-own_turns:]
            self._listener.show(LEFT_OUT, notice(earlier, own, self._fitter.earlier.files_told))
        # In the middle of a text the event would split it in two, so there it waits for the reply's end.
        if not (self._listener.said or self._listener.thought):
            self._listener.trimmed(cut)
