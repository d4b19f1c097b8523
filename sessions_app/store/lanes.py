"""Bounded sets of threads. Each kind of work has a lane of its own, so no kind can hold up another."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from django.db import connections

IDLE_SECONDS = 10  # then a thread ends, unless it is the lane's last


class Share(NamedTuple):
    """All work with the same `key` together runs on at most `threads` of a lane's threads."""

    key: Hashable
    threads: int


Shares = tuple[Share, ...]


class _Work(NamedTuple):
    future: Future[Any]
    call: Callable[[], Any]
    shares: Shares


class Lane:
    """Threads start when work needs them. Work with different shares takes turns; the same shares queue.

    With `fresh`, a thread does one piece of work and is replaced, so that no work finds another's
    thread-locals. Under ASGI, Django gives a project's middleware the same promise.
    """

    def __init__(self, name: str, threads: int, fresh: bool = False) -> None:
        self._fresh = fresh
        self.name = name
        self.threads = threads
        self._lock = threading.Lock()
        self._waiting: dict[Shares, deque[_Work]] = {}
        self._taken: Counter[Share] = Counter()
        self._idle: list[SimpleQueue[_Work]] = []  # each idle thread's inbox, the latest last
        self._started = 0

    def executor(self, shares: Shares = ()) -> Executor:
        return _Entrance(self, shares)

    def submit(self, call: Callable[[], Any], shares: Shares = ()) -> Future[Any]:
        work = _Work(Future(), call, shares)
        with self._lock:
            self._waiting.setdefault(shares, deque()).append(work)
            self._dispatch()
        return work.future

    def _dispatch(self) -> None:
        while (self._idle or self._started < self.threads) and (work := self._next()):
            if not self._idle:
                inbox: SimpleQueue[_Work] = SimpleQueue()
                self._start(inbox)
                self._started += 1
                self._idle.append(inbox)
            self._taken.update(work.shares)
            self._idle.pop().put(work)

    def _next(self) -> _Work | None:
        for shares in self._waiting:
            if all(self._taken[share] < share.threads for share in shares):
                queue = self._waiting.pop(shares)
                work = queue.popleft()
                if queue:
                    self._waiting[shares] = queue  # behind everyone else's
                return work
        return None

    def _start(self, inbox: SimpleQueue[_Work]) -> None:
        # A daemon, so that a query that hangs delays no exit.
        threading.Thread(target=self._serve, args=[inbox], name=f"unbroken-{self.name}", daemon=True).start()

    def _serve(self, inbox: SimpleQueue[_Work]) -> None:
        while self._do_next(inbox):
            if self._fresh:
                self._start(inbox)
                break
        connections.close_all()  # to the project's other databases

    def _do_next(self, inbox: SimpleQueue[_Work]) -> bool:
        """Return False if the thread was retired instead."""
        while True:
            try:
                self._do(inbox, *inbox.get(timeout=IDLE_SECONDS))
                return True
            except Empty:
                if self._retire(inbox):
                    return False

    def _do(
        self, inbox: SimpleQueue[_Work], future: Future[Any], call: Callable[[], Any], shares: Shares
    ) -> None:
        settle = None
        if future.set_running_or_notify_cancel():
            try:
                settle = partial(future.set_result, call())
            except BaseException as error:
                settle = partial(future.set_exception, error)
        # Before the result is out, or the caller's next piece of work would start a needless thread.
        with self._lock:
            for share in shares:
                self._taken[share] -= 1
                if not self._taken[share]:
                    self._taken.pop(share)
            self._idle.append(inbox)
            self._dispatch()
        if settle:
            settle()

    def _retire(self, inbox: SimpleQueue[_Work]) -> bool:
        with self._lock:
            if self._started == 1 or inbox not in self._idle:
                return False
            self._idle.remove(inbox)
            self._started -= 1
            return True


class _Entrance(Executor):
    def __init__(self, lane: Lane, shares: Shares) -> None:
        self._lane = lane
        self._shares = shares

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._lane.submit(partial(fn, *args, **kwargs), self._shares)
