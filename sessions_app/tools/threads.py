"""The tools' own threads. They are daemons, unlike the standard pool's, so a stuck tool delays no exit."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any

from django.db import connections

from ..conf import config


class CallThread(Executor):
    """One call's thread, and so its database connections: taken at its first job, and kept to its end."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._first: Future[Any] | None = None
        self.busy = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        if not self._first:
            self._first = future
            _threads.run(self._serve)
        return future

    def withdraw(self) -> None:
        """Cancel the work if it is still waiting for its thread."""
        if self._first:
            self._first.cancel()

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                self.busy = True
                try:
                    settle = partial(future.set_result, job())
                except BaseException as error:
                    settle = partial(future.set_exception, error)
                self.busy = False
                settle()
        connections.close_all()


class _Threads:
    """At most `TOOL_THREADS` at a time; other work waits its turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        self._count = 0

    def run(self, work: Callable[[], None]) -> None:
        with self._lock:
            self._waiting.append(work)
            self._start_next()

    def _start_next(self) -> None:
        if self._waiting and self._count < config().tool_threads:
            work = self._waiting.popleft()
            threading.Thread(target=self._work, args=[work], name="unbroken-tool", daemon=True).start()
            self._count += 1

    def _work(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._count -= 1
                self._start_next()


_threads = _Threads()
