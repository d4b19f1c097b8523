"""Working behind PgBouncer and its like, which may give each transaction another server connection."""

import os
import socket
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver

_pooled: bool | None = None  # asked once, on the process's first connection


@receiver(connection_created)
def _avoid_server_side_cursors(connection: Any, **_: object) -> None:
    """They outlive their transaction, and Django uses one for every list of choices in a form."""
    global _pooled
    if connection.vendor == "postgresql" and connection.alias == DEFAULT_DB_ALIAS:
        if _pooled is None:
            _pooled = _is_pooled(connection)
        if _pooled:
            for settings in (connection.settings_dict, connections.settings[DEFAULT_DB_ALIAS]):
                settings["DISABLE_SERVER_SIDE_CURSORS"] = True


def is_in_use() -> bool:
    return bool(_pooled)


def is_direct(database: Any) -> bool:
    """Whether this open connection ends at PostgreSQL itself. A proxy would call from a port of its own."""
    with socket.socket(fileno=os.dup(database.connection.fileno())) as ours:
        our_port = None if ours.family == socket.AF_UNIX else ours.getsockname()[1]
    return not _is_pooled(database) and _ask(database, "inet_client_port()") == our_port


def _is_pooled(database: Any) -> bool:
    """A pooler makes up the process id that it tells a client who connects."""
    return bool(_ask(database, "pg_backend_pid()") != database.connection.info.backend_pid)


def _ask(database: Any, expression: str) -> Any:
    # On the driver's cursor, so that a project's count of its queries stays as it is.
    with database.wrap_database_errors, database.connection.cursor() as cursor:
        cursor.execute(f"SELECT {expression}")
        return cursor.fetchone()[0]
