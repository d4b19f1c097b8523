"""Sharing one SQLite file between the log, requests and the project's own queries."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from ..errors import Unavailable
from . import outages, sql
from .connection import QUEUE_SECONDS, this_thread


@receiver(connection_created)
def _set_up(connection: Any, **_: object) -> None:
    """With SQLite's defaults, a project's own queries fail at once while a log is being written."""
    if connection.vendor == "sqlite" and connection.alias == DEFAULT_DB_ALIAS:
        connection.transaction_mode = connection.transaction_mode or "IMMEDIATE"
        if connection.connection.execute("PRAGMA page_count").fetchone() == (0,):
            connection.connection.execute("PRAGMA auto_vacuum=INCREMENTAL")  # only a new file can be told
        connection.connection.execute("PRAGMA journal_mode=WAL")
        if this_thread.ours:
            # Each live session has its own index page: keep them, and leave their copying to `checkpoint`.
            connection.connection.executescript("PRAGMA cache_size=-8000; PRAGMA wal_autocheckpoint=40000")


def checkpoint() -> None:
    """Copy the write-ahead log into the file, as far as that needs no lock."""
    sql.rows("PRAGMA wal_checkpoint(PASSIVE)")


class WriteTurns:
    """A queue for SQLite's one write lock. Its own waiting is by sleeps, in which anyone may overtake."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._waiting: deque[tuple[int, threading.Event]] = deque()

    @contextlib.contextmanager
    def turn(self, first: bool = False) -> Iterator[None]:
        """`first` goes to the head of the queue, and waits there for as long as it takes."""
        thread = threading.get_ident()
        if self._holder == thread:
            yield
            return
        self._take(thread, first)
        try:
            yield
        finally:
            with self._lock:
                self._holder, called = self._waiting.popleft() if self._waiting else (None, None)
            if called:
                called.set()

    def _take(self, thread: int, first: bool) -> None:
        with self._lock:
            if self._holder is None:
                self._holder = thread
                return
            called = threading.Event()
            self._waiting.insert(0 if first else len(self._waiting), (thread, called))
        if called.wait(None if first else QUEUE_SECONDS):
            return
        with self._lock:
            if self._holder == thread:
                return
            self._waiting.remove((thread, called))
        outages.report("database is locked")
        raise Unavailable


writers = WriteTurns()
