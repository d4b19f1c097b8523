"""Threads for the host's own code. One user, and one answer, can take only a share of them.

Each thread is new, so nothing that one tenant's code left in a thread-local reaches another's.
"""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

from ..store import db
from ..store.recycling import clean_connection

logger = logging.getLogger(__name__)

USERS_SHARE, ANSWERS_SHARE = 1 / 2, 3 / 8
GUESTS_SHARES = (1 / 4, 3 / 8)  # for one browser, and for one network
MOST_ABANDONED = 2  # times the pool's size; half of that for one user
LINGER_SECONDS = 1


class Whose(NamedTuple):
    user: Hashable  # all guests count as one, and so does all background work
    answer: Hashable
    guest_marks: tuple[str, ...] = ()

    @property
    def narrow_shares(self) -> list[tuple[Hashable, float]]:
        return [(self.answer, ANSWERS_SHARE), *zip(self.guest_marks, GUESTS_SHARES, strict=False)]


class Pool:
    """Counts threads. Those who wait for one are served in order, as far as their shares allow."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.lock = threading.Condition()
        self.waiting: dict[Hashable, deque[HostThread]] = {}  # by user
        self._size = size
        self._counted: set[HostThread] = set()
        self._abandoned: Counter[Hashable] = Counter()

    def enter(self, thread: HostThread) -> None:
        self.waiting.setdefault(thread.whose.user, deque()).append(thread)
        self._start_next()

    def leave(self, thread: HostThread) -> None:
        if thread in self._counted:
            self._counted.remove(thread)
        else:
            self._abandoned -= Counter([thread.whose.user])
        self._start_next()

    def abandon(self, thread: HostThread) -> bool:
        """Stop counting a thread that is stuck, so that another takes its place. False past the bound."""
        user, most = thread.whose.user, MOST_ABANDONED * self._size
        if (
            thread not in self._counted
            or self._abandoned.total() >= most
            or self._abandoned[user] >= most / 2
        ):
            return False
        self._counted.remove(thread)
        self._abandoned[user] += 1
        self._start_next()
        return True

    def _start_next(self) -> None:
        while self.waiting and len(self._counted) < self._size and (thread := self._next()):
            self._counted.add(thread)
            # A daemon, so that code that hangs delays no exit.
            threading.Thread(target=thread.serve, name=f"unbroken-{self.name}", daemon=True).start()

    def _next(self) -> HostThread | None:
        users = Counter(thread.whose.user for thread in self._counted)
        taken = Counter(key for thread in self._counted for key, _ in thread.whose.narrow_shares)
        for user in sorted(self.waiting, key=users.__getitem__):
            if users[user] >= max(1, self._size * USERS_SHARE):
                break
            queue = self.waiting[user]
            for thread in queue:
                if all(taken[key] < max(1, self._size * share) for key, share in thread.whose.narrow_shares):
                    queue.remove(thread)
                    if not queue:
                        del self.waiting[user]
                    return thread
        return None


class HostThread(Executor):
    """Runs jobs in order on one thread, and so on one database connection.

    The thread is taken at the first job and kept until `shutdown`. With `lend`, it is given back
    when it is idle and another waits, or after a moment; a later job then takes a new one.
    """

    def __init__(self, pool: Pool, whose: Whose, lend: bool = False) -> None:
        self.whose = whose
        self._pool = pool
        self._lend = lend
        self._stand_in = db.stand_in()
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._entered = self._shut = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._stand_in:
            return self._stand_in.submit(fn, *args, **kwargs)
        future: Future[Any] = Future()
        with self._pool.lock:
            self._jobs.append((future, partial(fn, *args, **kwargs)))
            if not self._entered:
                self._entered = True
                self._pool.enter(self)
            self._pool.lock.notify_all()
        return future

    def abandon(self, what: str) -> None:
        with self._pool.lock:
            replaced = self._pool.abandon(self)
        outcome = "Another takes its place" if replaced else "Too many have hung to replace it"
        logger.warning("%s does not end, so its thread is abandoned. %s.", what, outcome)

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = False) -> None:
        with self._pool.lock:
            self._shut = True
            if self._entered:
                self._pool.lock.notify_all()

    def serve(self) -> None:
        with clean_connection():
            while job := self._next_job():
                future, work = job
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work())
                    except BaseException as error:
                        future.set_exception(error)

    def _next_job(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        pool = self._pool
        with pool.lock:
            pool.lock.wait_for(
                lambda: self._jobs or self._shut or (self._lend and pool.waiting),
                LINGER_SECONDS if self._lend else None,
            )
            if self._jobs:
                return self._jobs.popleft()
            self._entered = False
            pool.leave(self)
            return None
