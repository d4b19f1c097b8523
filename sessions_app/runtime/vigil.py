"""Telling which other workers are gone: the dead at once, and the silent after a lease."""

import os
from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from ..store import db, lock_files
from ..store.leases import Peer
from ..store.lifeline import Lifeline


class Silences:
    """Times how long each peer's heartbeat has stayed the same.

    It uses this process's monotonic clock and never compares two times of day, which can jump.
    """

    def __init__(self) -> None:
        self._since: dict[tuple[UUID, datetime], float] = {}

    def forgive(self) -> None:
        self._since = {}

    def note(self, peers: list[Peer], now: float) -> None:
        beats = [(peer.id, peer.heartbeat_at) for peer in peers]
        self._since = {beat: self._since.get(beat, now) for beat in beats}

    def of(self, peer: Peer, now: float) -> float:
        return now - self._since.get((peer.id, peer.heartbeat_at), now)


class LifeSigns:
    """The locks that show other workers that one lease's process lives, and the same view of theirs."""

    def __init__(self, worker_id: UUID, on_lifeline_change: Callable[[], None]) -> None:
        self._lock_file = lock_files.hold(worker_id)
        self._lifeline = None if db.SQLITE else Lifeline(worker_id, on_lifeline_change)

    @property
    def has_lifeline(self) -> bool:
        return bool(self._lifeline and self._lifeline.held)

    def dead_among(self, peers: list[Peer]) -> list[Peer]:
        alive = {peer: lock_files.is_alive(peer.id) for peer in peers}
        dead = [peer for peer in peers if alive[peer] is False]
        if self._lifeline:
            self._lifeline.watched = [peer for peer in peers if alive[peer] is None and peer.has_lifeline]
            dead += [peer for peer in self._lifeline.watched if peer.id in self._lifeline.dead]
        return dead

    def withdraw(self) -> None:
        if self._lifeline:
            self._lifeline.close()
        if self._lock_file is not None:
            os.close(self._lock_file)
            self._lock_file = None
