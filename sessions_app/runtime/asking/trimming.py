"""Choosing the turns that fit. No I/O.

Old tool outputs are shortened first, then old turns are left out, and the current turn's outputs are cut
last. A provider caches a prompt by its start, so the start is moved seldom, and then far.
"""

from collections.abc import Iterator, Sequence

import msgspec

from ...protocol.transcript import Turn
from .earlier import Earlier, Past, Sized, with_outputs_cut

KEPT_AFTER_A_CUT = 0.5  # of the room
OUTPUT_BYTES = [2**power for power in range(20, 7, -1)]


class Trimmed(msgspec.Struct):
    turns: list[Turn]
    tokens: int
    omitted: int


def trim(earlier: Earlier, current: Turn, room: float, summary_tokens: int = 0) -> Trimmed:
    """The current turn is always there, even if it cannot fit. Room is kept for a summary of what is not."""
    last = Sized.of(current)
    for start in _starts(earlier, room - last.tokens - summary_tokens):
        omitted = earlier.turns[start - 1].position + 1 if start else earlier.unread
        for chosen in _forms(earlier.turns[start:], may_be_whole=not omitted):
            tokens = sum(each.tokens for each in chosen) + last.tokens
            if tokens + (summary_tokens if omitted else 0) <= room:
                return Trimmed([*(each.turn for each in chosen), current], tokens, omitted)
    for most_bytes in OUTPUT_BYTES if current.used_tools else ():
        last = Sized.of(with_outputs_cut(current, most_bytes))
        if last.tokens + (summary_tokens if omitted else 0) <= room:
            break
    return Trimmed([last.turn], last.tokens, omitted)


def _starts(earlier: Earlier, room: float) -> Iterator[int]:
    """The turns with which the history might start, the best first."""
    if not earlier.unread:
        yield 0
    if earlier.cut.turns and earlier.cut.turns >= earlier.unread:
        yield sum(past.position < earlier.cut.turns for past in earlier.turns)
    start, tokens = len(earlier.turns), 0
    while start and (tokens := tokens + earlier.turns[start - 1].short.tokens) <= room * KEPT_AFTER_A_CUT:
        start -= 1
    yield max(0, min(start, len(earlier.turns) - 1))  # the newest turn is worth the whole room
    yield len(earlier.turns)


def _forms(turns: Sequence[Past], may_be_whole: bool) -> Iterator[list[Sized]]:
    short = [past.short for past in turns]
    if may_be_whole:
        yield [past.whole for past in turns]
    if turns:
        yield [*short[:-1], turns[-1].whole]  # a follow-up is often about the latest output
    yield short
