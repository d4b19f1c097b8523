"""A text file is kept as it is, with the name of its encoding."""

import codecs
import io
from functools import partial
from typing import BinaryIO

import chardet

from .facts import Facts, unknown_kind

SAMPLE_BYTES = 2**17
# What editors, Windows and Excel save. Among all that there are, a short file's is a poor guess.
ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5", "cp932", "cp949", "cp874", *(f"cp{page}" for page in range(1250, 1258))),
]


def read_text(source: BinaryIO) -> Facts:
    found = chardet.detect(_sample(source), include_encodings=ENCODINGS, prefer_superset=True)["encoding"]
    if not found:
        raise unknown_kind()
    facts = Facts("text", "text/plain", codecs.lookup(found).name)
    source.seek(0)
    text = io.TextIOWrapper(source, facts.encoding, "replace")
    while piece := text.read(SAMPLE_BYTES):
        facts.text_size += len(piece.encode())
    return facts


def _sample(source: BinaryIO) -> bytes:
    """The lines that are not ASCII: only they tell encodings apart, and the first may come late."""
    start = source.read(SAMPLE_BYTES).replace(b"\x1b", b" ")  # a log's colours are no sign of a binary file
    if b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        source.seek(0)
        return source.read(SAMPLE_BYTES)
    source.seek(0)
    telling = bytearray()
    for line in iter(partial(source.readline, SAMPLE_BYTES), b""):
        if not line.isascii():
            telling += line.replace(b"\x1b", b" ")
            if len(telling) >= SAMPLE_BYTES:
                break
    # A log in UTF-8 may have a few broken characters, which would rule that encoding out.
    text = telling.decode(errors="replace")
    broken = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) > 5 * broken:
        return text.encode()
    return bytes(telling) or start
