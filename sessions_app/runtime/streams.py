"""This worker's share of the count of open streams."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from uuid import UUID, uuid4

from django.db import IntegrityError

from ..conf import config
from ..errors import Refusal, Unavailable
from ..store import db, limits
from ..store.access import OwnerId
from .lease import Lease
from .tasks import spawn

BATCH_SECONDS = 0.05


class Streams:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._closed: set[UUID] = set()
        self._some_closed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def counted(self, owner_id: OwnerId) -> AsyncIterator[None]:
        """Count one stream against its owner's limit, or refuse it."""
        if not config().max_streams_per_user:
            yield
            return
        stream_id = uuid4()
        opening = spawn(self._open(stream_id, owner_id), "count a stream")
        try:
            if refusal := await asyncio.shield(opening):
                raise refusal
            yield
        finally:
            # A reader may leave before its row is written, and the row must not outlive it.
            opening.add_done_callback(lambda _: self._close(stream_id))

    async def _open(self, stream_id: UUID, owner_id: OwnerId) -> Refusal | None:
        closed = set(self._closed)
        try:
            await db.write(limits.open_stream, stream_id, self._lease.id, owner_id, closed)
        except IntegrityError:  # the lease has just been lost
            return Unavailable()
        except Refusal as refusal:
            return refusal
        self._closed -= closed
        return None

    def _close(self, stream_id: UUID) -> None:
        self._closed.add(stream_id)
        self._some_closed.set()

    async def forget_closed(self) -> None:
        if not self._closed:
            self._some_closed.clear()
            await self._some_closed.wait()
        await asyncio.sleep(BATCH_SECONDS)
        closed = set(self._closed)
        await db.write(limits.close_streams, closed)
        self._closed -= closed
