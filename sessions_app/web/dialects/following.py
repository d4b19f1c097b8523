"""Feeding an encoder from its session's log."""

import contextlib
from collections.abc import AsyncGenerator

from ...protocol.events import Record
from ...runtime import worker
from ...store import chats, db
from .encoder import Encoder

PING = b": ping\n\n"


async def follow(encoder: Encoder) -> AsyncGenerator[bytes]:
    """Refuse a log that cannot be read, or return the encoder's frames."""
    encoder.begin()
    batches = None if encoder.over else await worker.current().tails.open(encoder.session.id, encoder.cursor)
    return _frames(encoder, batches)


async def _frames(encoder: Encoder, batches: AsyncGenerator[list[Record]] | None) -> AsyncGenerator[bytes]:
    yield encoder.take()
    if not batches:
        return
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
    return await db.read_patiently(chats.waits_for_owner, encoder.session.id, encoder.cursor, call_ids)
