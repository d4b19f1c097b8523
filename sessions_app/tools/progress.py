"""A running tool's word on how far it has come. However often it speaks, the log gets only a little."""

import asyncio
import contextlib
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any

TEXT_LENGTH = 200
# Each pause is longer than the last, so a tool that runs for an hour adds under a thousand events.
FIRST_PAUSE_SECONDS = 0.1
PAUSE_GROWTH_SECONDS = 0.01


class Noted:
    """Lets an async tool await `progress`, though it need not."""

    def __await__(self) -> Generator[Any]:
        return asyncio.sleep(0).__await__()


class Reporter:
    """Called from any thread. It shows the latest text on the event loop, after a pause since the last."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._loop = asyncio.get_running_loop()
        self._pause = FIRST_PAUSE_SECONDS
        self._latest = self._shown = ""
        self._due = self._closed = False

    def __call__(self, text: object) -> Noted:
        self._latest = " ".join(str(text)[:TEXT_LENGTH].split())
        if not (self._due or self._closed):
            self._due = True
            with contextlib.suppress(RuntimeError):  # an abandoned tool may outlive its loop
                self._loop.call_soon_threadsafe(self._report)
        return Noted()

    def close(self) -> None:
        self._closed = True

    def _report(self) -> None:
        self._due = False  # before `_latest` is read, so that a text which comes meanwhile is not missed
        if not self._closed and (text := self._latest) != self._shown:
            self._due, self._shown = True, text
            self._loop.call_later(self._pause, self._report)
            self._pause += PAUSE_GROWTH_SECONDS
            self._show(text)


reporter: ContextVar[Reporter | None] = ContextVar("progress", default=None)


def progress(text: object) -> Noted:
    """Show this beside the tool call that is running. Outside one, it does nothing."""
    report = reporter.get()
    return report(text) if report else Noted()
