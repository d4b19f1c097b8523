"""`serve --workers N`: processes that share one port, each replaced when it dies or hangs."""

import ctypes
import logging
import multiprocessing
import os
import signal
import time

from ..conf import config
from . import supervised
from .port import Port
from .stopping import SIGNALS

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.1
SHORTEST_LIFE_SECONDS = 1  # a worker that cannot start is not tried again at full speed
HUNG_LEASES = 3
START_SECONDS = 120

# Not forked: a child would share its parent's event loop, database connections and locks.
_processes = multiprocessing.get_context("spawn")


class Child:
    def __init__(self, port: Port) -> None:
        self._pulse = _processes.RawValue(ctypes.c_uint64)
        self._count = 0
        # In the supervisor's rounds, so that time in which it stood still too counts for nothing.
        self._silent_seconds = 0.0
        self.started_at = time.monotonic()
        self.process = _processes.Process(target=supervised.main, args=(port, self._pulse))
        self.process.start()

    def send(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, number)

    def kill_if_hung(self) -> None:
        """Its sessions have moved on by now, but its readers wait, and it may hold SQLite's lock."""
        count = self._pulse.value
        self._silent_seconds = 0 if count != self._count else self._silent_seconds + ROUND_SECONDS
        self._count = count
        if self._silent_seconds > (HUNG_LEASES * config().lease_seconds if count else START_SECONDS):
            logger.warning("Worker %s has hung for %.0f s.", self.process.pid, self._silent_seconds)
            self._silent_seconds = 0
            self.send(signal.SIGKILL)


def supervise(port: Port, workers: int) -> None:
    """Return once a signal has stopped every worker."""
    received: list[int] = []
    for number in SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    children = [Child(port) for _ in range(workers)]
    forwarded = 0
    while not received or any(child.process.is_alive() for child in children):
        time.sleep(ROUND_SECONDS)
        if forwarded < len(received):
            forwarded = len(received)
            for child in children:
                child.send(received[0] if forwarded == 1 else signal.SIGINT)
        for index, child in enumerate(children):
            if child.process.is_alive():
                child.kill_if_hung()
            elif not received and time.monotonic() - child.started_at > SHORTEST_LIFE_SECONDS:
                ended = child.process
                logger.warning("Worker %s ended with status %s; starting another.", ended.pid, ended.exitcode)
                ended.close()
                children[index] = Child(port)
