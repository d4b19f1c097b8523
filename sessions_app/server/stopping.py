"""What SIGTERM and Ctrl-C mean, under any server."""

import asyncio
import multiprocessing
import signal
from collections.abc import Callable

from ..conf import config
from ..runtime import worker
from ..runtime.tasks import spawn

SIGNALS = (signal.SIGTERM, signal.SIGINT)


def drain_on_signals(leave: Callable[[int], None]) -> None:
    """SIGTERM drains; Ctrl-C or a second signal hands over at once. Then `leave` gets the first signal."""
    loop, running = asyncio.get_running_loop(), worker.current()
    # A supervised worker may get one SIGTERM twice: with its process group, and from its supervisor.
    supervised = multiprocessing.parent_process() is not None
    stopping = False

    async def shut_down(number: int) -> None:
        try:
            await running.shut_down(config().drain_seconds)
        finally:
            leave(number)

    def on_signal(number: int) -> None:
        nonlocal stopping
        if number == signal.SIGINT or (stopping and not supervised):
            running.hurry()
        if not stopping:
            stopping = True
            spawn(shut_down(number), "shut down")

    for number in SIGNALS:
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(on_signal, number))
