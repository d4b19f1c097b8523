"""Giving the space of packed rows back to the file system. It is for a worker that has no live answers."""

from collections.abc import Iterator

from django.db import DEFAULT_DB_ALIAS, connections

from . import db, sql, sqlite, word_index
from .shelves import EVENTS, JOURNAL

PAGES_AT_ONCE = 500
# Rewriting a table reads it under a lock, so PostgreSQL's autovacuum is left to deal with a larger one.
LEAST_BYTES, MOST_BYTES = 2**16, 2**26

_HAS_PAGES_TO_GIVE = (
    "SELECT 1 FROM pragma_freelist_count, pragma_auto_vacuum WHERE freelist_count AND auto_vacuum"
)
_IS_EMPTY_BUT_LARGE = f"""
    SELECT 1 FROM pg_class WHERE oid = '{{0}}'::regclass AND pg_has_role(relowner, 'USAGE')
    AND pg_total_relation_size(oid) > {LEAST_BYTES}
    AND CASE WHEN pg_table_size(oid) < {MOST_BYTES} THEN NOT EXISTS (SELECT FROM {{0}}) END"""


def shrink() -> Iterator[None]:
    """The caller pauses between steps."""
    return _shrink_the_file() if db.SQLITE else _rewrite_empty_tables()


def _rewrite_empty_tables() -> Iterator[None]:
    """Autovacuum never shrinks an index."""
    for shelf in (EVENTS, JOURNAL):
        if sql.rows(_IS_EMPTY_BUT_LARGE.format(shelf.table)):
            # It must not wait for its lock, as during a backup, or every answer would wait behind it.
            sql.execute(f"VACUUM (FULL, SKIP_LOCKED) {shelf.table}")
            yield


def _shrink_the_file() -> Iterator[None]:
    while word_index.merge_some():
        yield
    while sql.rows(_HAS_PAGES_TO_GIVE):
        _write(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")
        yield
    sqlite.checkpoint()
    (patience,) = sql.rows("PRAGMA busy_timeout")[0]
    # While it waited for a reader, it would hold up every writer.
    _write(f"PRAGMA busy_timeout=0; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout={patience}")


def _write(script: str) -> None:
    database = connections[DEFAULT_DB_ALIAS]
    with sqlite.writers.turn(), database.wrap_database_errors:
        database.connection.executescript(script)
