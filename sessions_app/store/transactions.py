"""A transaction around the host's own code, which may take its time."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from django.db import connection
from django.db.transaction import atomic, on_commit

from . import db, sqlite
from .connection import wrapping


@contextlib.contextmanager
def hosts_transaction(lock_at_once: bool = False) -> Iterator[None]:
    """On SQLite, every answer waits while a transaction is open. So this one begins at its first write.

    Reads before that see what others commit meanwhile, as they do on PostgreSQL.
    """
    if not db.SQLITE or connection.in_atomic_block:
        with atomic():
            yield
        return
    with contextlib.ExitStack() as turn:
        turn.enter_context(sqlite.writers.turn())
        with atomic():
            on_commit(turn.close)  # before the host's own callbacks, which may be slow
            driver = connection.connection
            if not lock_at_once:
                driver.commit()  # beneath Django, which still takes the block for atomic
                turn.close()

            def begin_at_a_write(execute: Callable[..., Any], statement: str, *rest: Any) -> Any:
                if not driver.in_transaction and statement.lstrip()[:6].upper() != "SELECT":
                    turn.enter_context(sqlite.writers.turn())
                    with connection.wrap_database_errors:
                        driver.execute("BEGIN IMMEDIATE")
                return execute(statement, *rest)

            with wrapping(connection, begin_at_a_write):
                yield
