"""Running one function of the host's, sync or async, where it can be given up on."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

from asgiref.sync import ThreadSensitiveContext, sync_to_async

from .threads import HostThread

GRACE_SECONDS = 2

Around = Callable[[], contextlib.AbstractContextManager[Any]]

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


class Job(Executor):
    """It starts at once, in a task of its own with a copy of the caller's context.

    A sync function runs on `thread`, and so do an async one's queries: each inside `around`.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[], Any],
        is_async: bool,
        thread: HostThread,
        around: Around = contextlib.nullcontext,
    ) -> None:
        self.began = False  # if not, it has had no effect
        self._name = name
        self._is_async = is_async
        self._thread = thread
        self._around = around
        self._on_thread: Future[Any] | None = None  # the latest piece of work that was sent there
        self.task = asyncio.create_task(self._run(function), name=name)
        _tasks.add(self.task)
        self.task.add_done_callback(_tasks.discard)

    @property
    def running(self) -> bool:
        return self._holds_thread or not self.task.done()

    @property
    def _holds_thread(self) -> bool:
        return bool(self._on_thread and self._on_thread.running())

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """For asgiref. A sync function enters `around` by itself, in the context that asgiref gives it."""
        work = partial(fn, *args, **kwargs)
        self._on_thread = self._thread.submit(partial(self._inside, work) if self._is_async else work)
        return self._on_thread

    async def result(self, seconds: float | None = None) -> Result | None:
        """None if it was cancelled, or has not ended in time."""
        await asyncio.wait([self.task], timeout=seconds)
        return self.task.result() if self.task.done() and not self.task.cancelled() else None

    async def stop(self) -> Result | None:
        """A thread cannot be stopped, so it gets a moment to finish, and is then abandoned."""
        if (
            self._is_async or not self._on_thread or self._on_thread.cancel()
        ):  # or it has yet to get its thread
            self.task.cancel()
        try:
            return await self.result(GRACE_SECONDS)
        finally:
            if self._holds_thread:
                self._thread.abandon(self._name)
            self.task.cancel()

    def dismiss(self) -> None:
        """`stop`, for a caller who does not wait for it."""
        if not self.task.done():
            _tasks.add(stopping := asyncio.create_task(self.stop()))
            stopping.add_done_callback(_tasks.discard)

    async def _run(self, function: Callable[[], Any]) -> Result:
        try:
            async with ThreadSensitiveContext(executor=self):
                self.began = self._is_async
                value = function() if self._is_async else await sync_to_async(self._run_sync)(function)
                return Result(await value if inspect.isawaitable(value) else value)
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and self.task.cancelling():
                raise
            return Result(error=error.args[0] if isinstance(error, _Raised) else error)

    def _run_sync(self, function: Callable[[], Any]) -> Any:
        self.began = True
        try:
            return self._inside(function)
        except BaseException as error:
            raise _Raised(error) from None

    def _inside(self, work: Callable[[], Any]) -> Any:
        with self._around():
            return work()


class _Raised(Exception):
    """Carries any exception from a thread: a future would mistake `StopIteration` and `CancelledError`."""
