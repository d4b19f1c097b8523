"""The worker: one a process, on the server's event loop. Every interface acts through it."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic

from ..errors import Unavailable
from ..store import db, leases
from . import receivers
from .attempts import Attempts
from .follow import Tails
from .hints import Hints
from .housekeeping import Housekeeping
from .lease import Lease
from .streams import Streams
from .tasks import forever, spawn

logger = logging.getLogger(__name__)

# The steps of a handover. The first is longer than a synchronous tool's grace.
FLUSH_SECONDS, RETIRE_SECONDS, CLOSE_SECONDS = 3, 3, 2
CHECK_SECONDS = 0.03
CHECKPOINT_SECONDS = 1.5
RESERVE_SECONDS = 2

_workers: dict[asyncio.AbstractEventLoop, Worker] = {}


def current() -> Worker:
    """The worker of the running loop, started if need be."""
    loop = asyncio.get_running_loop()
    if loop not in _workers:
        _workers[loop] = Worker(loop)
    return _workers[loop]


@contextlib.contextmanager
def temporary() -> Iterator[Worker]:
    """The same for a loop that ends with this block."""
    try:
        yield current()
    finally:
        _workers.pop(asyncio.get_running_loop(), None)


def running() -> list[Worker]:
    """This process's workers, for code that must not start one."""
    return list(_workers.values())


class Worker:
    """Owns a process's lease, attempts and background tasks, and hands its sessions over at shutdown."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.hints = Hints()
        self.tails = Tails()
        self.lease = Lease(
            on_lost=lambda: self.attempts.abandon_all(), on_freed=lambda: self.hints.tell("work")
        )
        self.attempts: Attempts = Attempts(self.lease, self.tails, self.hints)
        self.streams = Streams(self.lease)
        self.hints.listen("log", self.tails.hint)
        self.hints.listen("work", lambda _: self.attempts.look_now.set())
        self._hurry = False
        self._shutting_down: asyncio.Task[None] | None = None
        housekeeping = Housekeeping(self.hints, lambda: len(self.attempts))
        upkeep = [
            self.lease.reap,
            self.attempts.writer.run,
            self.attempts.look_for_work,
            self.attempts.drop_orphans,
            self._checkpoint,
            self._reserve_connections,
            self.streams.forget_closed,
            housekeeping.tidy,
            housekeeping.pack,
        ]
        self._heartbeat = spawn(forever(self.lease.beat), "heartbeat")
        self._tasks = [spawn(forever(work), work.__name__) for work in upkeep] + self.hints.start()

    def call_soon(self, callback: Callable[[], None]) -> None:
        """From any thread. The callback gets an empty context, so nothing of a request outlives it."""
        self.loop.call_soon_threadsafe(callback, context=contextvars.Context())

    async def _checkpoint(self) -> None:
        await asyncio.sleep(CHECKPOINT_SECONDS)
        if len(self.attempts):
            await db.checkpoint()

    async def _reserve_connections(self) -> None:
        await db.reserve_connections()  # again and again, because a restart of the database takes them
        await asyncio.sleep(RESERVE_SECONDS)

    def hurry(self) -> None:
        """Cut a drain short."""
        self._hurry = True

    async def shut_down(self, drain_seconds: float) -> None:
        """Refuse new sessions, give the running ones time to end, and hand the rest over. Safe to repeat."""
        self.lease.begin_draining()
        self._shutting_down = self._shutting_down or spawn(self._shut_down(drain_seconds), "drain")
        await asyncio.shield(self._shutting_down)

    async def _shut_down(self, drain_seconds: float) -> None:
        deadline = monotonic() + drain_seconds
        if len(self.attempts) and drain_seconds and not self._hurry:
            logger.info("Waiting up to %g s for %d answers to end.", drain_seconds, len(self.attempts))
        while (len(self.attempts) or receivers.unfinished) and monotonic() < deadline and not self._hurry:
            await asyncio.sleep(CHECK_SECONDS)
        # An attempt that will not stop is fenced off, and its session handed over like the others.
        await _within(FLUSH_SECONDS, self.attempts.hand_over_all())
        self._heartbeat.cancel()
        if not await _within(RETIRE_SECONDS, self._retire()):
            logger.warning("Could not hand over in time; the lease will run out instead.")
        self.attempts.abandon_all()
        self.lease.close()
        await _within(CLOSE_SECONDS, self._close())
        for task in self._tasks:
            task.cancel()

    async def _retire(self) -> None:
        while True:
            try:
                await db.write_log(leases.retire, self.lease.id)
                return self.hints.tell_others("work", [self.lease.id])
            except Unavailable:
                await asyncio.sleep(db.RETRY_SECONDS)

    async def _close(self) -> None:
        await asyncio.sleep(CHECK_SECONDS)  # for the last hint and the last frames to leave
        if receivers.unfinished:
            await asyncio.wait(receivers.unfinished)
        await self.attempts.services.close()


async def _within(seconds: float, work: Awaitable[None]) -> bool:
    """Whether the work ended in time."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(work, seconds)
        return True
    return False
