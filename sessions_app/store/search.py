"""Finding a word in stored text, whatever its case and accents, in time linear in the text.

Neither database's LIKE can: both compare the whole pattern again at each position, and SQLite's knows
only ASCII. So SQLite calls back into Python, and PostgreSQL gets a regular expression for its automaton.
"""

import re
import time
import unicodedata
from collections import defaultdict
from functools import cache
from typing import Any

from django.db.backends.signals import connection_created
from django.db.models import BooleanField, Case, Func, Q, Value, When
from django.db.models.functions import Length, Lower, StrIndex
from django.db.models.lookups import Exact, GreaterThan
from django.dispatch import receiver

from . import db, sizes

WORD_LENGTH = 64  # of a longer one, the start is enough
CHUNK_LENGTH = 2**16  # other threads get the interpreter between two chunks
OVERLAP = 16 * WORD_LENGTH  # enough for a word with many accents on each letter

# The blocks that hold accents: general ones, Cyrillic, Hebrew, Arabic and Syriac. The marks of other
# scripts, such as Japanese and Thai, make another letter, and count.
_ACCENTS = (
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f\u0483-\u0487\u0591-\u05bd\u05bf\u05c1\u05c2"
    "\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u0730-\u074a]"
)
_remove_accents = re.compile(f"{_ACCENTS}+").sub
# Unicode does not take these apart.
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"}
_LAST_WITH_VARIANTS = 0x1FBFF


def plain(text: str) -> str:
    """The text in one case, and without accents or other ways to write the same letter."""
    if text.isascii():
        return text.lower()
    text = _remove_accents("", unicodedata.normalize("NFKD", text)).casefold()
    for letter, base in _STROKED.items():
        text = text.replace(letter, base)
    return unicodedata.normalize("NFC", text)


def holds(field: str, word: str) -> Q:
    """Whether the field holds the word."""
    wanted = plain(word)[:WORD_LENGTH]
    if db.SQLITE:
        return Q(Func(field, Value(wanted), function="unbroken_holds", output_field=BooleanField()))
    return Q((f"{field}__regex", _pattern(wanted)))


def name_holds(field: str, word: str) -> Q:
    """The same for a short text, of which there may be very many. The database searches ASCII by itself."""
    wanted = plain(word)[:WORD_LENGTH]
    is_ascii = Exact(Length(field), sizes.bytes_in(field))
    in_ascii = When(is_ascii, then=GreaterThan(StrIndex(Lower(field), Value(wanted)), 0))
    return Q(Case(in_ascii, default=holds(field, word), output_field=BooleanField()))


@receiver(connection_created)
def _teach_sqlite(connection: Any, **_: object) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("unbroken_holds", 2, _holds, deterministic=True)


def _holds(text: str | None, wanted: str) -> bool:
    text = text or ""
    if len(text) <= CHUNK_LENGTH:
        return wanted in plain(text)
    for start in range(0, len(text), CHUNK_LENGTH):
        if start:
            time.sleep(0)  # or each other thread would wait out this one's time slice, at every query
        if wanted in plain(text[start : start + CHUNK_LENGTH + OVERLAP]):
            return True
    return False


def _pattern(wanted: str) -> str:
    """Each letter in all its variants, with any accents after it. One character may stand for two: ß."""
    pieces = []
    while wanted:
        length = next((n for n in (3, 2) if len(wanted) >= n and wanted[:n] in _variants()), 1)
        letters, wanted = wanted[:length], wanted[length:]
        spelt = "".join(map(_letter, letters))
        pieces.append(f"(?:{spelt}|{_one_of(_variants()[letters])})" if length > 1 else spelt)
    return "".join(pieces)


def _letter(letter: str) -> str:
    whole = _one_of(letter + _variants().get(letter, ""))
    parts = unicodedata.normalize("NFD", letter)  # a Korean syllable, or a kana with its mark
    return whole if parts == letter else f"(?:{whole}|{''.join(map(_one_of, parts))})"


def _one_of(characters: str) -> str:
    escaped = "".join(f"\\U{ord(character):08x}" for character in characters)
    return f"[{escaped}]{_ACCENTS}*"


@cache
def _variants() -> dict[str, str]:
    """For each plain text, the other characters that mean it."""
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, range(1, _LAST_WITH_VARIANTS + 1)):
        varies = unicodedata.decomposition(character) or character.casefold() != character
        if varies or character in _STROKED:
            found[plain(character)] += character
    return dict(found)
