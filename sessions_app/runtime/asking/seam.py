"""Joining a new reply to the text of one that was cut short. No I/O.

Readers have seen the old text, so it cannot change. Appending just any reply would splice two
different answers, and a model that is asked to go on may instead repeat itself and stop, which would
pass a cut answer off as whole. So nothing of the new reply is let through until it is proven to belong.
"""

import re
from bisect import bisect_left
from enum import Enum
from itertools import takewhile
from operator import eq

from ...protocol.text import byte_length

LEAST_OVERLAP_BYTES = 12  # fewer could agree by chance
LAST_WORDS_BYTES = 32  # what a model is asked to repeat
LONGEST_WORD = 20
UNFINISHED = re.compile(r"[\w,:;，、：；]")


class Proof(Enum):
    """What a reply must show. The value is what must follow the words that it repeats."""

    NONE = None  # the server is known to go on from the text
    RETELLING = re.compile("")  # a fresh answer that begins with all of the text
    GOING_ON = re.compile(r"[^\W_]")  # the text or its last words, and then more than punctuation
    # A model that is asked in words may only round off the word that was cut.
    NEW_WORD = re.compile(r"\W[^\W_]|[^\W\x00-\u2e7f]{4}|[\u0e00-\u0eff]{12}")


class Unproven(Exception):
    """The reply is not known to go on from the text."""


def last_words(said: str) -> str:
    """An end of the text that is long enough to prove a seam, and occurs nowhere else in it."""
    text = said.strip()
    start = _unique_end(text, LAST_WORDS_BYTES)
    spaces = [n for n in range(max(0, start - LONGEST_WORD), start + 1) if n == 0 or text[n - 1].isspace()]
    return text[max(spaces, default=start) :].lstrip()


def _unique_end(text: str, least_bytes: int) -> int:
    """Where the shortest such end starts. In a text that only repeats itself, that may be its start."""

    def suffices(size: int) -> bool:
        end = text[-size:].lstrip()
        return byte_length(end[:least_bytes]) >= least_bytes and text.find(end) == len(text) - len(end)

    return max(0, len(text) - 1 - bisect_left(range(1, len(text) + 1), True, key=suffices))


class Seam:
    def __init__(self, said: str, proof: Proof) -> None:
        self.proven = False
        self._proof = proof
        self._text = said.strip()
        # Servers are sent the text without its last spaces, so they write those again.
        self._spaces = said[len(said.rstrip()) :]
        whole = proof in (Proof.NONE, Proof.RETELLING)
        self._end = self._text[0 if whole else _unique_end(self._text, LEAST_OVERLAP_BYTES) :]
        self._held: list[str] = []
        self._at = 0  # how far in the text the reply has come
        self._after: str | None = None if self._text else ""  # the reply past the end of the text

    def feed(self, piece: str) -> str:
        """Return the part of this piece, and of those held back, that is new. Raises `Unproven`."""
        if self.proven:
            return self._without_spaces(piece)
        if self._after is None:
            self._follow(piece)
        else:
            self._after += piece
        goes_on = self._proof.value or Proof.RETELLING.value
        if self._after is None or not goes_on.search(self._after[-len(piece) - LONGEST_WORD :]):
            return ""
        return self._prove()

    def end(self, with_calls: bool) -> str:
        """The reply is over. A tool call is going on too. Raises `Unproven`."""
        if self.proven:
            return ""
        if self._proof is Proof.NONE and self._after is None and self._at < LEAST_OVERLAP_BYTES:
            self._after = "".join(self._held)
        # To add nothing is right only where an answer can end.
        if (
            self._proof is Proof.NONE
            and not (self._after or with_calls)
            and UNFINISHED.match(self._text[-1:])
        ):
            raise Unproven
        if self._after is None or not (with_calls or self._proof in (Proof.NONE, Proof.RETELLING)):
            raise Unproven
        return self._prove()

    def _follow(self, piece: str) -> None:
        self._held.append(piece)
        # Some servers that go on say the prefix again first, and then exactly.
        exact = self._proof is Proof.NONE
        piece = piece if self._at or exact else piece.lstrip()
        if self._at + len(piece) < len(self._text) and self._text.startswith(piece, self._at):
            self._at += len(piece)
            return
        reply = "".join(self._held) if exact else "".join(self._held).lstrip()
        before, found, after = reply.partition(self._end)
        if found and self._text.endswith(before + found):
            self._after = after
        elif exact:
            self._after = reply
        else:
            start = self._text.find(reply)
            if not 0 <= start <= len(self._text) - len(self._end):
                raise Unproven
            self._at = start + len(reply)

    def _prove(self) -> str:
        self.proven, self._held = True, []
        return self._without_spaces(self._after or "")

    def _without_spaces(self, piece: str) -> str:
        if not self._spaces:
            return piece
        shared = sum(takewhile(bool, map(eq, piece, self._spaces, strict=False)))
        self._spaces = self._spaces[shared:] if shared == len(piece) else ""
        return piece[shared:]
