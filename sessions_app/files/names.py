"""Names that are safe to show, and to save a download under."""

import unicodedata

from ..protocol.text import clean

NAME_BYTES = 240  # file systems allow 255, and a browser may add " (1)"
LONGEST_ENDING = 10
_NOT_IN_NAMES = set('\\/:*?"<>|\ufeff')
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def file_name(title: str, most_bytes: int = NAME_BYTES) -> str:
    """The title, without what a file system refuses or what could disguise the file's type."""

    def is_safe(character: str) -> bool:
        control = (
            unicodedata.category(character) == "Cc" or unicodedata.bidirectional(character) in _REORDERING
        )
        return not control and character not in _NOT_IN_NAMES

    words = "".join(character if is_safe(character) else " " for character in title).split()
    return " ".join(words).encode()[:most_bytes].decode(errors="ignore").strip(". ")


def safe_name(name: str) -> str:
    """The same for a name with an ending, which it keeps however long it is."""
    stem, dot, ending = unicodedata.normalize("NFC", clean(name[-4096:])).strip().rpartition(".")
    if not (dot and ending.isascii() and ending.isalnum() and len(ending) <= LONGEST_ENDING):
        return file_name(stem + dot + ending)
    return f"{file_name(stem, NAME_BYTES - LONGEST_ENDING)}.{ending}"
