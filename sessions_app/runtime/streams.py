"""This worker's share of the count of open streams."""

import asyncio
from concurrent.futures import Future
from uuid import UUID, uuid4

from django.db import IntegrityError, transaction

from ..conf import config
from ..errors import Unavailable
from ..store import db, limits
from ..store.access import Caller
from .lease import Lease

BATCH_SECONDS = 0.05


class Streams:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._loop = asyncio.get_running_loop()
        self._closed: set[UUID] = set()
        self._some_closed = asyncio.Event()

    def count(self, caller: Caller, ended: Future[None], feed: bool) -> None:
        """On a request's thread: count one stream against its caller's limit until `ended`, or refuse it."""
        if not config().max_streams_per_user:
            return
        stream_id, closed = uuid4(), self._closed.copy()
        try:
            limits.open_stream(stream_id, self._lease.id, caller, closed, feed)
            # The project's middleware may have opened a transaction, and may yet roll it back.
            transaction.on_commit(lambda: self._closed.difference_update(closed))
        except IntegrityError:  # the lease has just been lost
            raise Unavailable from None
        finally:
            # Also after a failure, whose commit may have gone through.
            ended.add_done_callback(lambda _: self._close(stream_id))

    def _close(self, stream_id: UUID) -> None:
        self._closed.add(stream_id)
        self._loop.call_soon_threadsafe(self._some_closed.set)

    async def forget_closed(self) -> None:
        if not self._closed:
            self._some_closed.clear()
            await self._some_closed.wait()
        await asyncio.sleep(BATCH_SECONDS)
        if closed := self._closed.copy():  # unless a new stream has taken them along
            await db.write(limits.close_streams, closed)
            self._closed -= closed
