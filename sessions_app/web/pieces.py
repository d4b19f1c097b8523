"""Bodies that are made while they are sent, so that neither their size nor a slow reader costs memory."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from ..errors import Refusal
from ..store import db
from ..store.access import Caller
from .visit import Check
from .waiting import Pieces, count_stream, late_json

CHUNK_BYTES = 256 * 1024
CHUNK_SECONDS = 0.25  # a chunk that is slow to make goes out early, which frees its thread for others


def in_chunks(pieces: Iterable[str | bytes]) -> Iterator[bytes]:
    gathered, began = bytearray(), time.monotonic()
    for piece in pieces:
        for start in range(0, len(piece) or 1, CHUNK_BYTES):
            some = piece[start : start + CHUNK_BYTES]
            gathered += some.encode() if isinstance(some, str) else some
            if len(gathered) >= CHUNK_BYTES or time.monotonic() - began > CHUNK_SECONDS:
                yield bytes(gathered)
                gathered, began = bytearray(), time.monotonic()
    yield bytes(gathered)


async def pulled(chunks: Iterator[bytes]) -> Pieces:
    """`chunks` may query between its chunks, but must keep no cursor open: it goes on in any thread."""
    while (chunk := await db.read_for_body(next, chunks, None)) is not None:
        yield chunk


def json_array(items: Iterable[object]) -> Iterator[bytes]:
    yield b"["
    separator = b""
    for encoded in map(msgspec.json.encode, items):
        yield separator
        yield encoded
        separator = b","
    yield b"]"


def large_json(
    request: HttpRequest, caller: Caller, pieces: Iterable[bytes], check: Check
) -> HttpResponseBase:
    """One document. If it takes more than a chunk it counts as a stream, and is cut short by a refusal."""
    chunks = in_chunks(pieces)
    first, second = next(chunks), next(chunks, None)
    if second is None:
        return HttpResponse(first, "application/json", headers={"Cache-Control": "no-store"})
    count_stream(request, caller)
    return late_json(request, caller, _until_refused(chain([first, second], chunks)), check, bytes)


async def _until_refused(chunks: Iterator[bytes]) -> Pieces:
    # The status has been sent. No client takes a document without its end for a whole one.
    with contextlib.suppress(Refusal):
        async for chunk in pulled(chunks):
            yield chunk
