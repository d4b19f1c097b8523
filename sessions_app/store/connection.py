"""The database connections of our own threads, and stopping what runs on them."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic, sleep
from typing import Any

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections

from ..errors import Overloaded, Unavailable
from . import outages
from .spares import Spares

QUEUE_SECONDS = 5  # work that has waited longer for a thread is refused, so that queues end
HUNG_SECONDS = 10  # and work that has no answer by then: a database may hang, and not refuse
IDLE_SECONDS = 0.5  # a connection unused for longer may have died with its server
SCARCE_SECONDS = 2
STOP_SECONDS = 0.2
CANCEL_SECONDS = 3


class _Thread(threading.local):
    ours = False


this_thread = _Thread()


def own_connection() -> None:
    """Give this thread a connection outside the project's pool, which other code can empty.

    Call it before the thread's first query. The connection stays open until the thread closes it.
    """
    _leave_pool(connections[DEFAULT_DB_ALIAS])
    this_thread.ours = True


def _leave_pool(database: Any) -> None:
    options = {name: value for name, value in database.settings_dict["OPTIONS"].items() if name != "pool"}
    database.settings_dict = {**database.settings_dict, "OPTIONS": options, "CONN_MAX_AGE": None}


@contextlib.contextmanager
def wrapping(database: Any, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Django's `execute_wrapper` removes the last wrapper, which may be one that the host added meanwhile."""
    database.execute_wrappers.append(wrapper)
    try:
        yield
    finally:
        database.execute_wrappers.remove(wrapper)


class Connections:
    """Connections outside the project's pool, for some lanes. There is one for each job that runs now.

    A job opens another rather than wait, so the lanes' threads are the bound. A quiet worker keeps one.
    """

    def __init__(self) -> None:
        self._spares = Spares(lasting=1)
        self._borrowers: set[int] = set()  # their threads

    @property
    def idle(self) -> bool:
        return not self._borrowers and monotonic() - self._spares.last_used > IDLE_SECONDS

    @contextlib.contextmanager
    def lent(self) -> Iterator[Any]:
        """Make one of them this thread's default connection."""
        this_thread.ours = True
        self._borrowers.add(threading.get_ident())
        database = connections[DEFAULT_DB_ALIAS] = self._take()
        try:
            yield database
        finally:
            del connections[DEFAULT_DB_ALIAS]
            database.queries_log.clear()
            self._spares.put(database)
            self._borrowers.remove(threading.get_ident())

    def _take(self) -> Any:
        others_are_lent = len(self._borrowers) > 1
        database, used_at = self._spares.take() or (_new_connection(), 0)
        if database.connection and monotonic() - used_at > IDLE_SECONDS and not database.is_usable():
            database.close()
        if others_are_lent and not database.connection:
            try:
                database.ensure_connection()
            except DatabaseError:  # the server may have no room for more, and another job is about to end
                database, _ = self._spares.take(SCARCE_SECONDS) or (database, 0)
        return database


def _new_connection() -> Any:
    database = connections.create_connection(DEFAULT_DB_ALIAS)
    database.inc_thread_sharing()
    _leave_pool(database)
    return database


class Job:
    """Work on one of our threads. Whoever waits for it may give up, and its queries then stop."""

    def __init__(self, lender: Connections) -> None:
        self._lender = lender
        self._lock = threading.Lock()
        self._database: Any = None  # set while the work runs
        self._started = self._given_up = False

    def run[Result](self, work: Callable[[], Result]) -> Result:
        """Call this on the thread. An outage becomes `Unavailable`."""
        self._started = True
        with self._lender.lent() as database, outages.refusing(), wrapping(database, self._execute):
            self._database = database
            try:
                if self._given_up:
                    raise Unavailable
                return work()
            finally:
                with self._lock:
                    self._database = None
                if self._given_up:
                    database.close()  # a cancel that is still on its way must not hit the next job

    async def within[Result](
        self, seconds: float | None, outcome: Awaitable[Result], queue_seconds: float = QUEUE_SECONDS
    ) -> Result:
        """Wait for the outcome, and give up if the job gets no thread soon or does not end in time."""
        try:
            async with asyncio.timeout(seconds) as limit:
                queueing = asyncio.get_running_loop().call_later(queue_seconds, self._leave_queue, limit)
                try:
                    return await outcome
                finally:
                    queueing.cancel()
        except TimeoutError:
            if not limit.expired():
                raise
            self._give_up()
            if not self._started:
                raise Overloaded from None
            outages.report(f"no answer in {seconds} s")
            raise Unavailable from None

    def abandon(self) -> None:
        """Nobody needs the outcome. Work that is about to end anyway may."""
        asyncio.get_running_loop().call_later(STOP_SECONDS, self._give_up)

    def _give_up(self) -> None:
        if not self._given_up:
            self._given_up = True
            if self._database:
                threading.Thread(target=self._stop_queries, name="unbroken-cancel", daemon=True).start()

    def _leave_queue(self, limit: asyncio.Timeout) -> None:
        if not self._started and not limit.expired():
            limit.reschedule(0)

    def _execute(self, execute: Callable[..., Any], *statement: Any) -> Any:
        # A savepoint's rollback must still run.
        if self._given_up and not statement[0].startswith(("ROLLBACK", "RELEASE")):
            raise Unavailable
        return execute(*statement)

    def _stop_queries(self) -> None:
        """Again and again, because a cancel does nothing to a query that is about to be sent."""
        while True:
            sleep(STOP_SECONDS)
            with self._lock:
                if not (database := self._database):
                    return
                with contextlib.suppress(database.Database.Error):  # closed meanwhile, or out of reach
                    if (driver := database.connection) and database.vendor == "sqlite":
                        driver.interrupt()
                    # psycopg2's cancel holds the interpreter, so a database that hangs would stop the worker.
                    elif driver and database.Database.__name__ == "psycopg":
                        # The protocol's own cancel: behind PgBouncer, a process id may be another client's.
                        driver.cancel_safe(timeout=CANCEL_SECONDS)
