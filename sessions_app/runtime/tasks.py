"""Background tasks that are named, held, and independent of the request that started them."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ..errors import Unavailable
from ..store import db

logger = logging.getLogger(__name__)


_running: set[asyncio.Task[Any]] = set()


def spawn[Result](work: Coroutine[Any, Any, Result], name: str) -> asyncio.Task[Result]:
    # An empty context: a request's own holds its thread, which is gone once it ends.
    task = asyncio.get_running_loop().create_task(work, name=name, context=contextvars.Context())
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


async def forever(round_of_work: Callable[[], Awaitable[None]]) -> None:
    """Repeat upkeep that paces itself. It outlives outages and its own faults."""
    while True:
        try:
            await round_of_work()
        except Unavailable:
            await asyncio.sleep(db.RETRY_SECONDS)
        except Exception:
            logger.exception("%s failed, and will be tried again.", round_of_work.__qualname__)
            await asyncio.sleep(1)
