"""Database connections for the host's hooks, tools and steps. None has anything left from earlier code.

Django's object is always new, because tenancy packages keep their state on it. But PostgreSQL takes longer
to connect than most tools take to run, so the driver's connection beneath is reset and used again.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from . import poolers
from .connection import own_connection
from .spares import Spares

# An unfinished `iterator()` closes its cursor whenever it is collected, perhaps under the next user.
_OPEN_CURSORS = "SELECT 1 FROM pg_cursors WHERE name <> ''"

_spares = Spares(lasting=0)


@contextlib.contextmanager
def clean_connection() -> Iterator[None]:
    """Around all the work of a new thread. Nothing connects before its first query."""
    own_connection()
    database: Any = connections[DEFAULT_DB_ALIAS]
    connect, driver = database.get_new_connection, None

    def reuse_or_connect(params: dict[str, Any]) -> Any:
        nonlocal driver
        driver = _spare_for(params) or _Driver(connect(params), params, database.isolation_level)
        database.isolation_level = driver.isolation_level
        return driver.connection

    # Another backend's own way to connect may choose a tenant's database or role, so it is never skipped.
    if connect.__module__ == "django.db.backends.postgresql.base" and database.Database.__name__ == "psycopg":
        database.get_new_connection = reuse_or_connect
    try:
        yield
    finally:
        if driver and driver.reset():
            database.connection = None
            _spares.put(driver)
        connections.close_all()


class _Driver:
    """A psycopg connection, with how it was opened."""

    def __init__(self, connection: Any, params: dict[str, Any], isolation_level: Any) -> None:
        self.connection = connection
        self.params = params  # a project may give each tenant its own database, or its own role
        self.isolation_level = isolation_level
        self.close = connection.close
        self._when_new = self._set_in_python()

    def reset(self) -> bool:
        """False if it cannot be used again, as in the middle of a transaction."""
        # A pooler's server connections are shared, and psycopg would count on the statements it has prepared.
        if poolers.is_in_use() or self.connection.prepare_threshold is not None:
            return False
        with contextlib.suppress(self.connection.Error):
            if not self.connection.execute(_OPEN_CURSORS).fetchone():
                self.connection.execute("DISCARD ALL")
                return self._set_in_python() == self._when_new
        return False

    def answers(self) -> bool:
        with contextlib.suppress(self.connection.Error):
            return bool(self.connection.execute(""))
        return False

    def _set_in_python(self) -> list[Any]:
        """What `DISCARD ALL` cannot reach. The lists hold its handlers, and the notifications it has had."""
        modes = ("read_only", "isolation_level", "deferrable", "row_factory", "cursor_factory")
        lists = [list(each) for each in vars(self.connection).values() if isinstance(each, list | deque)]
        return [*(getattr(self.connection, name) for name in modes), *lists]


def _spare_for(params: dict[str, Any]) -> _Driver | None:
    while taken := _spares.take():
        driver: _Driver = taken[0]
        if driver.params == params and driver.answers():
            return driver
        driver.close()
    return None
