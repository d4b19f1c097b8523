"""How much each model takes, as learned from its server's refusals and counts. One worker's memory."""

import math
from collections.abc import Hashable
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple

from ...conf import Model
from ...providers.remedies import OUTPUT_LIMITS

MOST_RESERVED_TOKENS = 8192
SMALLEST_CONTEXT = 256  # a lower figure in a refusal is of something else
# A server may be given a larger context, and a refusal may have had another cause than we guessed.
KNOWN_SECONDS = 6 * 3600
GUESSED_SECONDS = 600
MARGIN = 0.9
LEAST_MEASURED = 200  # in a smaller request, the chat template's own tokens outweigh the text
DENSITIES = (0.5, 4.0)
MOST_CONVERSATIONS = 4096


class Whose(NamedTuple):
    conversation: object  # or the session, for a request without history
    user: Hashable = None  # None for a guest, and for the site


class _Lesson(NamedTuple):
    tokens: float = math.inf
    until: float = 0

    @property
    def value(self) -> float:
        return self.tokens if monotonic() < self.until else math.inf


class Capacity:
    """Sizes come in two units: our estimate of three bytes a token, and the server's tokens.

    The density is the second over the first. It depends on the language, so each conversation has its own.
    A limit that the server did not state is only as good as that guess, so it binds only the same user.
    """

    def __init__(self) -> None:
        self.largest_accepted = 0  # estimated
        # For each kind of file, until when the model is taken to lack it: -inf once it has taken one.
        self.lacking_until: dict[str, float] = {}
        self._refused_files: dict[str, tuple[object, float]] = {}  # by id: in which session, and until when
        self._largest_counted = 0
        self._context = _Lesson()  # as the server stated it: for the request and its reply
        self._ceilings: dict[Hashable, _Lesson] = {}  # for the request, where the server stated nothing
        self._densities: dict[Hashable, float] = {}

    def room(self, model: Model, whose: Whose, stated: int = 0) -> float:
        """The estimated size that a request may have."""
        context = min(model.context_tokens or math.inf, self._context.value, plausible(stated) or math.inf)
        ceiling = self._ceilings.get(whose.user or whose.conversation, _Lesson())
        tokens = min(context - _reserved_for_reply(model, context), ceiling.value)
        return tokens / self._densities.get(whose.conversation, 1)

    def measured(self, whose: Whose, estimated: int, counted: int) -> None:
        self._largest_counted = max(self._largest_counted, counted)
        # A count far below the estimate is of a prompt that the server has silently cut.
        if estimated >= LEAST_MEASURED and counted / estimated >= DENSITIES[0]:
            self._set_density(whose, counted / estimated)

    def guess_context(self, tokens: int) -> None:
        if self._largest_counted <= tokens < self._context.value:
            self._context = _Lesson(tokens, monotonic() + GUESSED_SECONDS)

    def learn_refusal(self, model: Model, whose: Whose, refused: int, stated: int, certain: bool) -> None:
        """A request of the estimated size `refused` was refused, and then a smaller one was accepted."""
        density = self._densities.get(whose.conversation, 1)
        if plausible(stated):
            self._context = _Lesson(stated, monotonic() + KNOWN_SECONDS)
            if (room := self.room(model, whose)) > refused * MARGIN:
                self._set_density(whose, density * room / (refused * MARGIN))
        elif refused >= SMALLEST_CONTEXT and (certain or refused > self.largest_accepted):
            seconds = KNOWN_SECONDS if certain else GUESSED_SECONDS
            ceiling = _Lesson(refused * MARGIN * density, monotonic() + seconds)
            _remember(self._ceilings, whose.user or whose.conversation, ceiling)

    def learn_refused_file(self, file_id: str, session_id: object) -> None:
        _remember(self._refused_files, file_id, (session_id, monotonic() + GUESSED_SECONDS))

    def refused_in(self, file_id: str) -> object:
        """The session in which the server lately refused this file, or None."""
        session_id, until = self._refused_files.get(file_id, (None, 0))
        return session_id if monotonic() < until else None

    def _set_density(self, whose: Whose, density: float) -> None:
        _remember(self._densities, whose.conversation, min(density, DENSITIES[1]))


def _remember(latest: dict[Any, Any], key: Hashable, value: object) -> None:
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > MOST_CONVERSATIONS:
        del latest[next(iter(latest))]


def capacity_of(model: Model) -> Capacity:
    # With the key: an account's limit of tokens a minute also bounds a request.
    return _capacity(model.name, model.base_url, model.model, hash((model.api_key, *model.headers.values())))


@lru_cache(maxsize=1024)
def _capacity(*identity: object) -> Capacity:
    return Capacity()


def plausible(stated: int) -> int:
    return stated if stated >= SMALLEST_CONTEXT else 0


def output_limit(model: Model) -> int:
    limits = (model.params.get(name) for name in OUTPUT_LIMITS)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), 0)


def _reserved_for_reply(model: Model, context: float) -> float:
    return limit if 0 < (limit := output_limit(model)) < context else min(context / 4, MOST_RESERVED_TOKENS)
