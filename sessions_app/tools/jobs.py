"""Running one function of the host's, sync or async, where it can be given up on."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from asgiref.sync import ThreadSensitiveContext, sync_to_async

from .threads import Around, HostThread, Pool, Whose

GRACE_SECONDS = 2

_tasks: set[asyncio.Task[Any]] = set()  # holds the abandoned ones too


class Result(NamedTuple):
    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if isinstance(self.error, Exception):
            raise self.error
        if self.error:  # such as `SystemExit`, which would end the event loop
            raise RuntimeError(f"The code raised {type(self.error).__name__}.") from self.error
        return self.value


class Job:
    """It starts at once, in a task of its own with a copy of the caller's context."""

    def __init__(
        self,
        name: str,
        function: Callable[[], Any],
        is_async: bool,
        pool: Pool,
        whose: Whose,
        around: Around | None = None,
        lend: bool = False,
    ) -> None:
        self._name = name
        self._is_async = is_async
        self._began = False
        # An async function's queries run on this thread too, and not on the one that Django's views share.
        self._thread = HostThread(pool, whose, around if is_async else None, lend)
        self._around = around or contextlib.nullcontext
        self.task = asyncio.create_task(self._run(function), name=name)
        _tasks.add(self.task)
        self.task.add_done_callback(self._release)

    @property
    def began(self) -> bool:
        """If not, it has had no effect."""
        return self._began or self._thread.has_run

    @property
    def running(self) -> bool:
        return self._thread.busy or not self.task.done()

    async def result(self, seconds: float | None = None) -> Result | None:
        """None if it was cancelled, or has not ended in time."""
        await asyncio.wait([self.task], timeout=seconds)
        return self.task.result() if self.task.done() and not self.task.cancelled() else None

    async def stop(self) -> Result | None:
        """A thread cannot be stopped, so it gets a moment to finish, and is then abandoned."""
        self._thread.withdraw()
        if self._is_async:
            self.task.cancel()
        try:
            return await self.result(GRACE_SECONDS)
        finally:
            self._thread.abandon(self._name)
            self.task.cancel()

    def dismiss(self) -> None:
        """`stop`, for a caller who does not wait for it."""
        if not self.task.done():
            _tasks.add(stopping := asyncio.create_task(self.stop()))
            stopping.add_done_callback(_tasks.discard)

    async def _run(self, function: Callable[[], Any]) -> Result:
        try:
            async with ThreadSensitiveContext(executor=self._thread):
                self._began = self._is_async
                value = function() if self._is_async else await sync_to_async(self._on_thread)(function)
                return Result(await value if inspect.isawaitable(value) else value)
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and (self.task.cancelling() or not self.began):
                raise
            return Result(error=error.args[0] if isinstance(error, _Raised) else error)

    def _on_thread(self, function: Callable[[], Any]) -> Any:
        try:
            with self._around():
                return function()
        except BaseException as error:
            raise _Raised(error) from None

    def _release(self, task: asyncio.Task[Result]) -> None:
        _tasks.discard(task)
        self._thread.shutdown()


class _Raised(Exception):
    """Carries any exception from a thread: a future would mistake `StopIteration` and `CancelledError`."""
