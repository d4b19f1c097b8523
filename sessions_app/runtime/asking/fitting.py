"""Fitting a request to a model whose size may be unknown: by what was learned, and by asking with less."""

import math

import msgspec
from msgspec.structs import replace

from ...protocol.events import Usage
from ...protocol.transcript import Turn
from ...providers.base import ModelRequest, ProviderError
from ...providers.wording import stated_limit
from .attachments import Attachments
from .capacity import Whose, capacity_of, output_limit, plausible
from .earlier import MOST_TOKENS, Cut, Earlier, Sized, closed, sendable, tokens_in
from .portions import portions_in
from .trimming import trim

# After each refusal, the share of the refused size that the next request may have.
SHARES = (0.9, 0.6, 0.4, 0.25, 0.25, 0.25, 0.0)
OBJECTIONS = ("content_filter", "model_forbidden", "model_error")
LEAST_SUSPECT_TOKENS = 500
MOST_SUMMARY_TOKENS = 1000
CONTEXT_UNIT = 512
FOR_LARGE_FILES = 0.75  # of the room, if the new prompt's files cannot be whole anyway


class Fitted(msgspec.Struct):
    request: ModelRequest
    tokens: int  # estimated
    omitted: int

    @property
    def has_media(self) -> bool:
        """Their cost differs so much among models that nothing can be learned from the estimate."""
        return any(each.as_it_is for each in portions_in(self.request.turns))


class Fitter:
    """For one reply of one model. The request's `turns` are those that cannot be left out."""

    def __init__(
        self,
        request: ModelRequest,
        earlier: Earlier,
        whose: Whose,
        summarise: bool,
        attachments: Attachments | None = None,
    ) -> None:
        self.attachments = attachments
        self._model = request.model
        self.earlier = earlier
        self._whose = whose
        self._summarise = summarise
        self._capacity = capacity_of(request.model)
        offered = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        self._fixed = tokens_in((request.instructions, offered))
        self._start_again()

    def _start_again(self) -> None:
        self._shares = iter(SHARES)
        self._most = math.inf
        self._refused = 0  # the size of the last request that was
        self._stated = 0
        self._certain = False

    @property
    def room(self) -> float:
        return min(self._capacity.room(self._model, self._whose, self._stated), self._most, MOST_TOKENS)

    @property
    def summary_tokens(self) -> int:
        return int(min(self.room / 8, MOST_SUMMARY_TOKENS)) if self._summarise else 0

    def fit(self, request: ModelRequest) -> Fitted:
        *ended, last = request.turns
        current, *later = [*map(closed, ended), sendable(last)]
        fixed = self._fixed + tokens_in(request.prefix) + sum(Sized.of(turn).tokens for turn in later)
        room = self.room - fixed
        trimmed = trim(self.earlier, current, room - self._kept_for_files(current, room), self.summary_tokens)
        turns, tokens = [*trimmed.turns, *later], trimmed.tokens + fixed
        if self.attachments:
            left = self.room - tokens - (self.summary_tokens if trimmed.omitted else 0)
            turns, of_files = self.attachments.portioned(turns, max(left, 0))
            tokens += of_files
        return Fitted(replace(request, turns=turns), tokens, trimmed.omitted)

    def _kept_for_files(self, current: Turn, room: float) -> float:
        """The new prompt's files come before the earlier turns, and those before their own files."""
        if not (self.attachments and current.files):
            return 0
        _, wanted = self.attachments.portioned([current])
        return wanted if wanted + Sized.of(current).tokens <= room else min(wanted, room * FOR_LARGE_FILES)

    def shrink(self, request: ModelRequest, refused: Fitted, error: ProviderError) -> bool:
        """Whether there is a smaller request that is worth asking after this error."""
        may_be_size = self._may_be_too_large(refused, error)
        if not (may_be_size or self._may_be_an_earlier_turn(refused, error)):
            return False
        if error.code == "context_length":
            self._stated, self._certain = stated_limit(error.said) or self._stated, True
        for share in self._shares:
            self._most = refused.tokens * share
            if self.fit(request).tokens < refused.tokens:
                self._refused = (
                    refused.tokens if may_be_size and (self._stated or not refused.has_media) else 0
                )
                return True
        self._start_again()  # the size was not the cause, or cannot be helped
        return False

    def _may_be_too_large(self, refused: Fitted, error: ProviderError) -> bool:
        if error.retryable or (error.status and error.code == "model_error"):
            # Some servers and gateways give no reason, and fail as they would in an outage.
            return refused.tokens > max(self._capacity.largest_accepted, LEAST_SUSPECT_TOKENS)
        return error.code in ("context_length", "model_refused")

    def _may_be_an_earlier_turn(self, refused: Fitted, error: ProviderError) -> bool:
        """A filter or a firewall usually objects to the new prompt. If not, all later ones would fail too."""
        if error.code not in OBJECTIONS or not error.status:
            return False
        unseen = any(turn.model != self._model.name for turn in refused.request.turns[:-1])
        return (
            self.earlier.last_error == error.code
            or self.earlier.cut.turns > refused.omitted
            or (unseen and error.code == "content_filter")
        )

    def accepted(self, sent: Fitted, cut: Cut) -> None:
        self.earlier.cut = cut
        self._capacity.largest_accepted = max(self._capacity.largest_accepted, sent.tokens)

    def finished(self, request: ModelRequest, sent: Fitted, counted: Usage | None, cut_off: bool) -> bool:
        """Learn from a whole reply. True if it ran into the context's end, and more room can be made."""
        if counted and not sent.has_media:
            self._capacity.measured(self._whose, sent.tokens, counted.input_tokens)
        if self._refused:
            self._capacity.learn_refusal(self._model, self._whose, self._refused, self._stated, self._certain)
        if counted and cut_off and (context := self._filled_context(counted)):
            self._capacity.guess_context(context)
            return self.fit(request).tokens < sent.tokens
        return False

    def _filled_context(self, counted: Usage) -> int:
        """llama.cpp and vLLM take a prompt that nearly fills the context, and cut the reply at its end."""
        total = counted.input_tokens + counted.output_tokens
        context = round(total / CONTEXT_UNIT) * CONTEXT_UNIT
        at_output_limit = (
            counted.output_tokens == output_limit(self._model) or counted.output_tokens % 256 == 0
        )
        return plausible(context) if abs(total - context) <= 1 and not at_output_limit else 0
