"""What this process has worked out from long logs, kept so that the next reader only catches up.

A log only grows, so nothing here can go stale. Whoever uses it has checked the caller's access first.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from ..protocol.events import Record

MOST_BYTES = 64 * 2**20  # of events; what was worked out from them is seldom larger
LEAST_BYTES = 2**13  # a shorter log is as quickly read again
IDLE_SECONDS = 30


@dataclass
class Reading[State]:
    state: State
    size: int = 0
    users: int = 0
    used_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def count(self, records: Iterable[Record]) -> None:
        self.size += sum(len(record.data) for record in records)


_lock = threading.Lock()
_readings: dict[Hashable, Reading[Any]] = {}


@contextlib.contextmanager
def reading[State](key: Hashable, begin: Callable[[], State]) -> Iterator[Reading[State]]:
    """One thread at a time advances the state, and takes a copy of what it needs."""
    with _lock:
        found = _readings.pop(key) if key in _readings else Reading(begin())
        _readings[key] = found  # the latest last
        found.users += 1
    try:
        with found.lock:
            yield found
    finally:
        with _lock:
            found.users -= 1
            found.used_at = monotonic()
            if not found.users and found.size < LEAST_BYTES:
                del _readings[key]
        forget_idle()


def forget_idle() -> None:
    """Let go of what has not been used lately, and of the least recently used if there is too much."""
    with _lock:
        total, stale = sum(each.size for each in _readings.values()), monotonic() - IDLE_SECONDS
        for key, each in list(_readings.items()):
            if total <= MOST_BYTES and each.used_at > stale:
                break
            if not each.users:
                total -= _readings.pop(key).size
