"""The bridge from the event loop to the ORM. Requests and tools have threads of their own, elsewhere."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.transaction import atomic

from ..conf import config
from ..errors import Unavailable
from . import sql, sqlite
from .connection import HUNG_SECONDS, QUEUE_SECONDS, Connections, Job, own_connection, this_thread
from .lanes import Lane, Share, Shares
from .sql import SQLITE

__all__ = ["QUEUE_SECONDS", "SQLITE", "own_connection"]


RETRY_SECONDS = 0.25
LOCK_SECONDS = 2  # how long one of our threads waits for a locked row

# Both limits end with the transaction, so that PgBouncer hands neither on to another client.
_BEGIN = (
    "SELECT set_config(idle, coalesce(%s, current_setting(idle)), true),"
    " set_config(waiting, coalesce(%s, current_setting(waiting)), true),"
    " pg_advisory_xact_lock(hashtextextended(%s, 0))"  # takes no lock for NULL
    " FROM (VALUES ('idle_in_transaction_session_timeout', 'lock_timeout')) setting (idle, waiting)"
)


class _Way(NamedTuple):
    lane: Lane
    lender: Connections
    shares: Shares = ()


_WORKERS_OWN = Connections()
_LOG = _Way(Lane("log", 1), Connections())
_LEASE = _Way(Lane("lease", 1), Connections())
_WRITES = _Way(Lane("write", 3), _WORKERS_OWN)
_READS = _Way(Lane("read", 2), Connections())
_TAILS = _Way(Lane("tail", 2), _WORKERS_OWN)
_LONG_READS = _Way(Lane("long-read", 3), _WORKERS_OWN)
_BODIES = _Way(_LONG_READS.lane, _WORKERS_OWN, (Share("bodies", 2),))  # one is left for answers
FOR_REQUESTS, FOR_STOPS = Connections(), Connections()

_stand_ins: dict[asyncio.AbstractEventLoop, Executor] = {}


async def read[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For a few small rows: gates and claims wait behind these."""
    return await _run(_READS, partial(query, *args), HUNG_SECONDS, only_reads=True)


async def read_long[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For whatever grows with a conversation or a table."""
    return await _run(_LONG_READS, partial(query, *args), HUNG_SECONDS, only_reads=True)


async def read_for_body[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the next piece of a download or a large reply, of which one user may have dozens."""
    return await _run(_BODIES, partial(query, *args), HUNG_SECONDS, only_reads=True)


async def read_files_patiently[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the bytes of files, whose storage may be slow: answers without any do not wait behind these."""
    return await _read_patiently(_BODIES, partial(query, *args))


async def read_patiently[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """`read`, but wait out an outage: for work that has nobody to refuse."""
    return await _read_patiently(_READS, partial(query, *args))


async def read_long_patiently[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    return await _read_patiently(_LONG_READS, partial(query, *args))


async def read_log[*Args, Result](query: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the events that readers wait for. It waits out an outage."""
    return await _read_patiently(_TAILS, partial(query, *args))


async def write[*Args, Result](change: Callable[[*Args], Result], *args: *Args) -> Result:
    """After `Unavailable`, the change may or may not have been committed."""
    return await _run(_WRITES, partial(_in_turn, False, change, *args), HUNG_SECONDS)


async def write_in_parts[Result](change: Callable[[], Result]) -> Result:
    """For a change that reads much first. It has SQLite's write lock only inside its own transactions."""
    return await _run(_WRITES, change, HUNG_SECONDS)


async def write_log[*Args, Result](change: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the writer alone."""
    return await _run(_LOG, partial(_in_turn, True, change, *args))


async def write_lease[*Args, Result](change: Callable[[*Args], Result], *args: *Args) -> Result:
    """For the heartbeat alone."""
    return await _run(_LEASE, partial(_in_turn, True, change, *args))


async def reserve_connections() -> None:
    """Hold one for each kind of work that must go on when the server has no room for more."""
    if not (SQLITE or stand_in()):
        for lender in (_LOG.lender, _READS.lender, _WORKERS_OWN, FOR_STOPS):
            if lender.idle:
                await _run(_Way(_READS.lane, lender), lambda: connection.ensure_connection(), HUNG_SECONDS)


async def checkpoint() -> None:
    """Empty SQLite's write-ahead log, which a commit would otherwise stop every answer to do.

    The bulk is copied beside the commits, and only what they added meanwhile between two of them.
    """
    if SQLITE and not stand_in():
        await _run(_WRITES, sqlite.checkpoint)
        await write_log(sqlite.checkpoint)


@contextlib.contextmanager
def all_on(executor: Executor) -> Iterator[None]:
    """Send the running loop's queries to a test's thread, whose connection is left as it is."""
    loop = asyncio.get_running_loop()
    _stand_ins[loop] = executor
    try:
        yield
    finally:
        del _stand_ins[loop]


def stand_in() -> Executor | None:
    """What `all_on` was given. Under it, tools and hooks that use the ORM must run there too."""
    return _stand_ins.get(asyncio.get_running_loop())


async def _read_patiently[Result](way: _Way, query: Callable[[], Result]) -> Result:
    while True:
        try:
            return await _run(way, query, only_reads=True)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)


async def _run[Result](
    way: _Way, work: Callable[[], Result], seconds: float | None = None, only_reads: bool = False
) -> Result:
    if executor := stand_in():
        return await asyncio.wrap_future(executor.submit(work))
    job = Job(way.lender)
    outcome: asyncio.Future[Result] = asyncio.wrap_future(way.lane.submit(partial(job.run, work), way.shares))
    try:
        return await (job.within(seconds, outcome) if seconds else outcome)
    except asyncio.CancelledError:
        if only_reads:
            job.abandon()
        raise


def _in_turn[*Args, Result](first: bool, change: Callable[[*Args], Result], *args: *Args) -> Result:
    with sqlite.writers.turn(first) if SQLITE else contextlib.nullcontext():
        return change(*args)


@contextlib.contextmanager
def transaction(lock: str | None = None) -> Iterator[None]:
    """A transaction that, if it names a lock, runs after any other that names the same one.

    On our own threads it gives up on a locked row after `LOCK_SECONDS`.
    """
    inside_callers = connections[DEFAULT_DB_ALIAS].in_atomic_block
    # The caller's transaction may hold SQLite's lock already, and the turn's holder wait for that.
    with sqlite.writers.turn() if SQLITE and not inside_callers else contextlib.nullcontext(), atomic():
        if not SQLITE:
            # Time out idle transactions. A frozen worker keeps its row locks, and the workers behind
            # them would miss their heartbeats.
            idle = None if inside_callers else str(round(config().lease_seconds * 500))
            sql.execute(_BEGIN, idle, f"{LOCK_SECONDS}s" if this_thread.ours else None, lock)
        yield


def as_uuid(value: UUID | str) -> UUID:
    """A UUID column from a raw query: SQLite gives its hex text."""
    return value if isinstance(value, UUID) else UUID(value)
