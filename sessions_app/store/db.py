"""The bridge from the event loop to the ORM: a fixed set of threads, each with one connection."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.signals import connection_created
from django.db.transaction import atomic
from django.dispatch import receiver

from ..conf import config
from ..errors import Unavailable
from . import outages, sql

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

QUEUE_SECONDS = 5  # a request that has waited longer for a thread is refused, so that queues end
HUNG_SECONDS = 10  # and one that has no answer by then: a database may hang, and not refuse
IDLE_SECONDS = 0.5  # a connection unused for longer may have died with its server
RETRY_SECONDS = 0.25

SQLITE = connection.vendor == "sqlite"
_BEGIN = (
    "SELECT set_config(name, coalesce(%s, current_setting(name)), true),"
    " pg_advisory_xact_lock(hashtextextended(%s, 0))"  # takes no lock for NULL
    " FROM (VALUES ('idle_in_transaction_session_timeout')) setting (name)"
)

_thread = threading.local()
_log_thread = ThreadPoolExecutor(1, "unbroken-log", lambda: setattr(_thread, "writes_log", True))
_read_threads = ThreadPoolExecutor(2, "unbroken-read")
_long_read_thread = ThreadPoolExecutor(1, "unbroken-long-read")
# SQLite has one write lock, and a queue hands it on faster than its busy handler's sleeps.
_write_threads = _log_thread if SQLITE else ThreadPoolExecutor(2, "unbroken-write")


@receiver(connection_created)
def _share_sqlite(connection: Any, **_: object) -> None:
    """With SQLite's defaults, a project's own queries fail at once while a log is being written."""
    if connection.vendor == "sqlite" and connection.alias == DEFAULT_DB_ALIAS:
        connection.transaction_mode = connection.transaction_mode or "IMMEDIATE"
        connection.connection.execute("PRAGMA journal_mode=WAL")
        if getattr(_thread, "writes_log", False):
            # Each live session has its own index page: keep them, and leave their copying to `checkpoint`.
            connection.connection.executescript("PRAGMA cache_size=-8000; PRAGMA wal_autocheckpoint=40000")


async def read(query: Callable[[*Args], Result], *args: *Args) -> Result:
    return await _run_for_request(_read_threads, query, args)


async def read_long(query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For searches and whole conversations, behind which no sign-in check or Stop may queue."""
    return await _run_for_request(_long_read_thread, query, args)


async def read_patiently(query: Callable[[*Args], Result], *args: *Args) -> Result:
    """Read, and wait out an outage: for work that has nobody to refuse."""
    while True:
        try:
            return await _run(_read_threads, query, args, QUEUE_SECONDS)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)


async def write(change: Callable[[*Args], Result], *args: *Args) -> Result:
    """After `Unavailable`, the change may or may not have been committed."""
    return await _run_for_request(_write_threads, change, args)


async def write_log(change: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the log and the lease, which must not wait for a request that waits for a row lock."""
    return await _run(_log_thread, change, args, float("inf"))


async def checkpoint() -> None:
    """Empty SQLite's write-ahead log, which a commit would otherwise stop every answer to do.

    The bulk is copied beside the commits, and only what they added meanwhile between two of them.
    """
    for threads in (_long_read_thread, _log_thread) if SQLITE else ():
        await _run(threads, sql.rows, ("PRAGMA wal_checkpoint(PASSIVE)",), float("inf"))


async def _run_for_request(
    threads: ThreadPoolExecutor, job: Callable[[*Args], Result], args: tuple[*Args]
) -> Result:
    try:
        async with asyncio.timeout(HUNG_SECONDS):
            return await _run(threads, job, args, QUEUE_SECONDS)
    except TimeoutError:
        outages.report(f"no answer in {HUNG_SECONDS} s")
        raise Unavailable from None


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
        yield
    except Exception as error:
        if not outages.is_outage(error):
            raise
        outages.recover_from(error)
        raise Unavailable from error
    finally:
        _thread.used_at = time.monotonic()
        database.queries_log.clear()
        if not keep and getattr(database, "pool", None):
            database.close()


@contextlib.contextmanager
def transaction(lock: str | None = None) -> Iterator[None]:
    """A transaction that, if it names a lock, runs after any other that names the same one."""
    database = connections[DEFAULT_DB_ALIAS]
    inside_callers = database.in_atomic_block
    with atomic():
        if not SQLITE:
            # Or a frozen worker would hold its row locks until those who wait lost their own leases.
            patience = None if inside_callers else str(round(config().lease_seconds * 500))
            sql.execute(_BEGIN, patience, lock)
        yield


def as_uuid(value: UUID | str) -> UUID:
    """A UUID column from a raw query: SQLite gives its hex text."""
    return value if isinstance(value, UUID) else UUID(value)
