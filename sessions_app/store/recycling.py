"""Database connections for the host's hooks, tools and steps. None has anything left from earlier code.

Django's object is always new, because tenancy packages keep their state on it. But PostgreSQL takes longer
to connect than most tools take to run, so the driver's connection beneath is reset and used again.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections

from . import poolers
from .connection import own_connection
from .spares import Spares

_spares = Spares()


class _Driver(NamedTuple):
    connection: Any
    params: dict[str, Any]  # a project may give each tenant its own database, or its own role
    isolation_level: Any

    def close(self) -> None:
        self.connection.close()


@contextlib.contextmanager
def clean_connection() -> Iterator[None]:
    """Around all the work of a new thread. Nothing connects before its first query."""
    own_connection()
    database: Any = connections[DEFAULT_DB_ALIAS]
    connect, opened = database.get_new_connection, list[_Driver]()

    def reuse_or_connect(params: dict[str, Any]) -> Any:
        driver = _spare_for(database, params) or _Driver(connect(params), params, database.isolation_level)
        database.isolation_level, opened[:] = driver.isolation_level, [driver]
        return driver.connection

    if database.vendor == "postgresql":
        database.get_new_connection = reuse_or_connect
    try:
        yield
    finally:
        if opened and database.connection and _reset(database):
            database.connection = None
            _spares.put(opened[0])
        connections.close_all()


def _spare_for(database: Any, params: dict[str, Any]) -> _Driver | None:
    while taken := _spares.take():
        driver: _Driver = taken[0]
        if driver.params == params:
            with contextlib.suppress(database.Database.Error):
                driver.connection.execute("")  # it may have died with its server
                return driver
        driver.close()
    return None


def _reset(database: Any) -> bool:
    """False if it cannot be used again, as in the middle of a transaction."""
    if poolers.is_in_use():  # to which connecting is cheap, and whose server connections others share
        return False
    with contextlib.suppress(database.Database.Error):
        # An unfinished `iterator()` closes its cursor whenever it is collected, perhaps under the next user.
        if not database.connection.execute("SELECT 1 FROM pg_cursors WHERE name <> ''").fetchone():
            database.connection.execute("DISCARD ALL")
            return True
    return False
