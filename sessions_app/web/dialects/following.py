"""Feeding an encoder from its session's log."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator

from django.http import HttpRequest, HttpResponseBase

from ...errors import Refusal
from ...protocol.answer import Failure
from ...runtime import worker
from ...runtime.follow import checked_extent
from ...store import chats, db
from ...store.access import Caller
from ...store.log import Extent
from ..pieces import CHUNK_BYTES, in_chunks, pulled
from ..sessions import may_read
from ..waiting import Pieces, stream_reply
from .encoder import HISTORY, Encoder

PING = b": ping\n\n"
REVOKED = Failure("You may no longer read this answer.", "revoked")

History = Callable[[], Iterable[bytes]]


def stream_of(
    request: HttpRequest, caller: Caller, encoder: Encoder, history: History = tuple
) -> HttpResponseBase:
    between_frames = True

    async def chunks(batches: Pieces) -> Pieces:
        nonlocal between_frames
        async with contextlib.aclosing(batches):
            async for frames in batches:
                if len(frames) <= CHUNK_BYTES and HISTORY not in frames:
                    yield frames
                    continue
                between_frames = False
                try:
                    async for chunk in pulled(in_chunks(_filled_in(frames, history))):
                        yield chunk
                except Refusal:  # the history cannot be read any more
                    yield last_words()
                    return
                between_frames = True

    def last_words() -> bytes:
        if not between_frames:
            return b"\n\n"  # a client fails on half a frame, but not on a stream that just ends
        if not encoder.over:
            encoder.lose(REVOKED)
        return encoder.take()

    return stream_reply(request, caller, chunks(follow(encoder)), may_read(encoder.session.id), last_words)


def _filled_in(frames: bytes, history: History) -> Iterator[bytes]:
    first, *others = frames.split(HISTORY)
    yield first
    for other in others:
        yield from history()
        yield other


def follow(encoder: Encoder) -> AsyncGenerator[bytes]:
    """Refuse a log that cannot be read, or return the encoder's frames."""
    encoder.begin()
    return _frames(encoder, None if encoder.over else checked_extent(encoder.session.id, encoder.cursor))


async def _frames(encoder: Encoder, extent: Extent | None) -> AsyncGenerator[bytes]:
    yield encoder.take()
    if not extent:
        return
    batches = worker.current().tails.follow(encoder.session.id, encoder.cursor, extent)
    async with contextlib.aclosing(batches):
        while not encoder.over:
            if await _waits_for_owner(encoder):
                encoder.pause()
            elif (records := await anext(batches, None)) is None:
                encoder.lose()
            elif records:
                encoder.apply(records)
            else:
                yield PING
            if frames := encoder.take():
                yield frames


async def _waits_for_owner(encoder: Encoder) -> bool:
    if not encoder.waiting:
        return False
    # The fold alone cannot say: the log may go on past this batch, or a decision may be on its way.
    call_ids = [call.id for call in encoder.open_calls]
    return await db.read_log(chats.waits_for_owner, encoder.session.id, encoder.cursor, call_ids)
