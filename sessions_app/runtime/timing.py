"""Timers that stay cheap with thousands of sessions."""

import asyncio
import contextlib
from collections.abc import Callable
from time import monotonic


class IdleTimer:
    """Calls back after each stretch without a `touch`. A touch only notes the time."""

    def __init__(self, seconds: float, on_idle: Callable[[], None]) -> None:
        self._seconds = seconds
        self._on_idle = on_idle
        self._touched = monotonic()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def touch(self) -> None:
        self._touched = monotonic()

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        left = self._touched + self._seconds - monotonic()
        idle = left < 0.002  # the loop's timers count in milliseconds
        self._timer = asyncio.get_running_loop().call_later(self._seconds if idle else left, self._check)
        if idle:
            self._on_idle()


async def nap(alarm: asyncio.Event, seconds: float) -> None:
    """Sleep, unless the alarm is set first; then clear it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await alarm.wait()
    alarm.clear()
