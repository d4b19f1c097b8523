"""Purging deleted conversations."""

import asyncio

from ..store import db, retention
from .hints import Hints
from .timing import nap

ROUND_SECONDS = 60
UNTIL_CANCELLED_SECONDS = 1


class Housekeeping:
    def __init__(self, hints: Hints) -> None:
        self._deleted = asyncio.Event()
        hints.listen("deleted", lambda _: self._deleted.set())

    async def tidy(self) -> None:
        left = await db.write(retention.purge_hidden)
        await nap(self._deleted, UNTIL_CANCELLED_SECONDS if left else ROUND_SECONDS)
