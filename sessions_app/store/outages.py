"""Telling a database that is away, where trying again helps, from a statement that is wrong."""

import logging
from time import monotonic

from django.db import DEFAULT_DB_ALIAS, InterfaceError, InternalError, OperationalError, connections

logger = logging.getLogger(__name__)

REPORT_SECONDS = 30

# PostgreSQL's error codes.
PAST_A_LIMIT = "54"  # a class: the statement is too large, and always will be
PASSING_STATES = ("25006", "25P03")  # read-only during a failover; ended for standing still

_next_report = 0.0


def is_outage(error: Exception) -> bool:
    state = getattr(error.__cause__, "sqlstate", None) or ""
    if isinstance(error, InternalError):
        return state in PASSING_STATES
    return isinstance(error, OperationalError | InterfaceError) and not state.startswith(PAST_A_LIMIT)


def recover_from(error: Exception) -> None:
    """Call this on the thread that met the outage."""
    report(str(error).partition("\n")[0])
    database = connections[DEFAULT_DB_ALIAS]
    database.close()
    if pool := getattr(database, "pool", None):
        pool.check()  # after a restart, each idle connection would fail one request more


def report(cause: str) -> None:
    global _next_report
    if monotonic() > _next_report:
        _next_report = monotonic() + REPORT_SECONDS
        logger.warning("The database is unavailable: %s", cause)
