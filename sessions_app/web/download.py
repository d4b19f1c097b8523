"""A file that is made while it is sent, so that neither a large file nor a slow reader costs memory."""

import time
import unicodedata
from collections.abc import AsyncIterator, Iterable, Iterator

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from ..store import db
from . import visit

CHUNK_BYTES = 256 * 1024
CHUNK_SECONDS = 0.25  # a chunk that is slow to make goes out early, which frees its thread for others
NAME_BYTES = 240  # file systems allow 255, and a browser may add " (1)"
_NOT_IN_NAMES = set('\\/:*?"<>|\ufeff')
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def download(
    request: HttpRequest, pieces: Iterable[str | bytes], name: str, content_type: str
) -> StreamingHttpResponse:
    """`pieces` may query between its pieces, but must keep no cursor open: it goes on in any thread."""
    chunks = _in_chunks(pieces)
    # Our handler would read a synchronous body whole, as WSGI and Django's test clients would any other.
    body = _from_threads(chunks) if visit.KEY in getattr(request, "scope", {}) else chunks
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(body, content_type=content_type, headers=headers)


async def _from_threads(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await db.read_long(lambda: next(chunks, None))) is not None:
        yield chunk


def _in_chunks(pieces: Iterable[str | bytes]) -> Iterator[bytes]:
    gathered, began = bytearray(), time.monotonic()
    for piece in pieces:
        for start in range(0, len(piece) or 1, CHUNK_BYTES):
            some = piece[start : start + CHUNK_BYTES]
            gathered += some.encode() if isinstance(some, str) else some
            if len(gathered) >= CHUNK_BYTES or time.monotonic() - began > CHUNK_SECONDS:
                yield bytes(gathered)
                gathered, began = bytearray(), time.monotonic()
    yield bytes(gathered)


def file_name(title: str) -> str:
    """The title, without what a file system refuses or what could disguise the file's type."""

    def is_safe(character: str) -> bool:
        control = (
            unicodedata.category(character) == "Cc" or unicodedata.bidirectional(character) in _REORDERING
        )
        return not control and character not in _NOT_IN_NAMES

    words = "".join(character if is_safe(character) else " " for character in title).split()
    return " ".join(words).encode()[:NAME_BYTES].decode(errors="ignore").strip(". ")
