"""The bridge from the event loop to the ORM: a fixed set of threads, each with one connection."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections
from django.db.transaction import atomic

from ..conf import config
from ..errors import Unavailable

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

QUEUE_SECONDS = 5  # a request that has waited longer for a thread is refused, so that queues end
IDLE_SECONDS = 0.5  # a connection unused for longer may have died with its server
RETRY_SECONDS = 0.25

SQLITE = connection.vendor == "sqlite"

_log_thread = ThreadPoolExecutor(1, "unbroken-log")
_read_threads = ThreadPoolExecutor(2, "unbroken-read")
# SQLite has one write lock, and a queue hands it on faster than its busy handler's sleeps.
_write_threads = _log_thread if SQLITE else ThreadPoolExecutor(2, "unbroken-write")
_thread = threading.local()


async def read(query: Callable[[*Args], Result], *args: *Args) -> Result:
    return await _run(_read_threads, query, args, QUEUE_SECONDS)


async def read_patiently(query: Callable[[*Args], Result], *args: *Args) -> Result:
    """Read, and wait out an outage: for work that has nobody to refuse."""
    while True:
        try:
            return await read(query, *args)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)


async def write(change: Callable[[*Args], Result], *args: *Args) -> Result:
    """After `Unavailable`, the change may or may not have been committed."""
    return await _run(_write_threads, change, args, QUEUE_SECONDS)


async def write_log(change: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the log and the lease, which must not wait for a request that waits for a row lock."""
    return await _run(_log_thread, change, args, float("inf"))


async def _run(
    threads: ThreadPoolExecutor, job: Callable[[*Args], Result], args: tuple[*Args], patience: float
) -> Result:
    deadline = time.monotonic() + patience

    def on_thread() -> Result:
        if time.monotonic() > deadline:
            raise Unavailable
        with _connected(keep=threads is _log_thread):
            return job(*args)

    return await asyncio.get_running_loop().run_in_executor(threads, on_thread)


@contextlib.contextmanager
def _connected(keep: bool) -> Iterator[None]:
    database = connections[DEFAULT_DB_ALIAS]
    try:
        idle = time.monotonic() - getattr(_thread, "used_at", 0)
        if database.connection and idle > IDLE_SECONDS and not database.is_usable():
            database.close()
        if SQLITE and not database.connection:
            database.connect()
            # A deferred transaction that reads and then writes fails at once under contention.
            database.transaction_mode = "IMMEDIATE"  # type: ignore[attr-defined]
        yield
    except (OperationalError, InterfaceError) as error:
        logger.warning("The database is unavailable: %s", str(error).partition("\n")[0])
        keep = False
        database.close()
        raise Unavailable from error
    finally:
        _thread.used_at = time.monotonic()
        database.queries_log.clear()
        if not keep and getattr(database, "pool", None):
            database.close()


@contextlib.contextmanager
def transaction(lock: str | None = None) -> Iterator[None]:
    """A transaction that, if it names a lock, runs after any other that names the same one."""
    inside_callers = connection.in_atomic_block
    with atomic():
        if not SQLITE:
            with connection.cursor() as cursor:
                if not inside_callers:
                    # Otherwise a frozen worker would hold its row locks against its successor.
                    patience = round(config().lease_seconds * 1000)
                    cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {patience}")
                if lock:
                    cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [lock])
        yield


def as_uuid(value: UUID | str) -> UUID:
    """A UUID column from a raw query: SQLite gives its hex text."""
    return value if isinstance(value, UUID) else UUID(value)
