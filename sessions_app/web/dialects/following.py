"""Feeding an encoder from its session's log."""

import contextlib
from collections.abc import AsyncGenerator

from django.http import HttpRequest, HttpResponseBase

from ...protocol.answer import Failure
from ...runtime import worker
from ...runtime.follow import checked_extent
from ...store import chats, db
from ...store.access import Caller
from ...store.log import Extent
from ..sessions import may_read
from ..waiting import stream_reply
from .encoder import Encoder

PING = b": ping\n\n"
REVOKED = Failure("You may no longer read this answer.", "revoked")


def stream_of(request: HttpRequest, caller: Caller, encoder: Encoder) -> HttpResponseBase:
    def last_words() -> bytes:
        if not encoder.over:
            encoder.lose(REVOKED)
        return encoder.take()

    return stream_reply(request, caller, follow(encoder), may_read(encoder.session.id), last_words)


def follow(encoder: Encoder) -> AsyncGenerator[bytes]:
    """Refuse a log that cannot be read, or return the encoder's frames."""
    encoder.begin()
    return go_on(encoder)


def go_on(encoder: Encoder) -> AsyncGenerator[bytes]:
    """The same for an encoder that has begun."""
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
    call_ids = [call.tool_call_id for call in encoder.open_calls]
    return await db.read_log(chats.waits_for_owner, encoder.session.id, encoder.cursor, call_ids)
