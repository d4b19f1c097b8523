"""Who is taken for dead or silent, without any server."""

import os
import time
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.runtime.vigil import Silences
from sessions_app.store import lock_files
from sessions_app.store.leases import Peer


@given(st.lists(st.integers(-3600, 3600), min_size=1))
def test_silence_counts_from_the_last_change_wherever_the_clock_has_jumped(steps):
    silences, peer, changed_at = Silences(), Peer(uuid4(), "a:1", datetime.now(UTC), False), 0
    for now, step in enumerate(steps):
        peer = peer._replace(heartbeat_at=peer.heartbeat_at + timedelta(seconds=step))
        changed_at = now if step else changed_at
        silences.note([peer], now)
        assert silences.of(peer, now) == now - changed_at
    silences.forgive()
    assert silences.of(peer, 10**6) == 0


@pytest.fixture
def worker_id():
    yield (made := uuid4())
    lock_files.remove(made)


def test_a_lock_file_tells_alive_dead_and_unknown_apart(worker_id):
    assert lock_files.is_alive(worker_id) is None
    descriptor = lock_files.hold(worker_id)
    assert lock_files.is_alive(worker_id) is True
    os.close(descriptor)
    assert lock_files.is_alive(worker_id) is False


def test_a_link_in_place_of_a_lock_file_proves_nothing(worker_id, tmp_path):
    (tmp_path / "unlocked").touch()
    lock_files._path(worker_id.hex).symlink_to(tmp_path / "unlocked")
    assert lock_files.is_alive(worker_id) is None


def test_only_old_files_of_the_dead_are_swept(worker_id):
    descriptor = lock_files.hold(worker_id)
    os.utime(descriptor, (0, time.time() - 2 * lock_files.LITTER_SECONDS))
    lock_files.sweep()
    assert lock_files.is_alive(worker_id)
    os.close(descriptor)
    lock_files.sweep()
    assert lock_files.is_alive(worker_id) is None
