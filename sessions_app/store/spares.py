"""Keeping database connections open between uses."""

import threading
from time import monotonic, sleep
from typing import Any

SPARE_SECONDS = 2  # then a connection that a burst opened is closed


class Spares:
    """Connections that nobody is using. All but the latest `lasting` are closed after a moment."""

    def __init__(self, lasting: int) -> None:
        self._lasting = lasting
        self._changed = threading.Condition()
        self._spare: list[tuple[Any, float]] = []  # each with the time of its last use, the latest last
        self._trimming = False

    @property
    def last_used(self) -> float:
        with self._changed:
            return self._spare[-1][1] if self._spare else float("-inf")

    def take(self, patience: float = 0) -> tuple[Any, float] | None:
        """The latest, with the time of its last use."""
        with self._changed:
            if patience:
                self._changed.wait_for(lambda: self._spare, patience)
            return self._spare.pop() if self._spare else None

    def put(self, connection: Any) -> None:
        with self._changed:
            self._spare.append((connection, monotonic()))
            self._changed.notify()
            if len(self._spare) > self._lasting and not self._trimming:
                self._trimming = True
                threading.Thread(target=self._trim, name="unbroken-trim", daemon=True).start()

    def _trim(self) -> None:
        while True:
            sleep(SPARE_SECONDS)
            with self._changed:
                extra = self._spare[: len(self._spare) - self._lasting]
                stale = [each for each in extra if monotonic() - each[1] > SPARE_SECONDS]
                del self._spare[: len(stale)]
                self._trimming = going_on = len(self._spare) > self._lasting
            for connection, _ in stale:
                connection.close()
            if not going_on:
                return
