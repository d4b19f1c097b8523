"""Telling a database that is away, where trying again helps, from a statement that is wrong."""

import contextlib
import logging
from collections.abc import Iterator
from time import monotonic

from django.db import DEFAULT_DB_ALIAS, InterfaceError, InternalError, OperationalError, connections

from ..errors import Locked, Unavailable

logger = logging.getLogger(__name__)

REPORT_SECONDS = 30

# PostgreSQL's error codes.
PAST_A_LIMIT = "54"  # a class: the statement is too large, and always will be
PASSING_STATES = ("25006", "25P03")  # read-only during a failover; ended for standing still
LOCK_TIMEOUT = "55P03"
STOPPED = ("57014", "SQLITE_INTERRUPT")  # by whoever gave up on the query

_next_report = 0.0


def _code(error: Exception) -> str:
    details = getattr(error.__cause__, "diag", None)  # from psycopg or psycopg2
    return getattr(details, "sqlstate", None) or getattr(error.__cause__, "sqlite_errorname", "")


def is_outage(error: Exception) -> bool:
    if isinstance(error, InternalError):
        return _code(error) in PASSING_STATES
    return isinstance(error, OperationalError | InterfaceError) and not _code(error).startswith(PAST_A_LIMIT)


def recover_from(error: Exception) -> Unavailable:
    """Call this on the thread that met the outage. It returns what to tell the caller."""
    if _code(error) == LOCK_TIMEOUT:
        return Locked()
    if _code(error) not in STOPPED:
        report(str(error).partition("\n")[0])
        connections[DEFAULT_DB_ALIAS].close()
    return Unavailable()


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Raise `Unavailable` for an outage."""
    try:
        yield
    except Exception as error:
        if is_outage(error):
            raise recover_from(error) from error
        raise


def report(cause: str) -> None:
    global _next_report
    if monotonic() > _next_report:
        _next_report = monotonic() + REPORT_SECONDS
        logger.warning("The database is unavailable: %s", cause)
