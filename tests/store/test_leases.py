"""Leases, claims and the fence, with each worker on a connection of its own."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock
from uuid import uuid4

import pytest
from django.db import OperationalError, connection

from sessions_app.errors import Locked
from sessions_app.models import Session, Worker
from sessions_app.protocol.events import Record, TextDelta
from sessions_app.store import claims, db, leases, outages, sql
from sessions_app.store.commit import Append, commit
from sessions_app.store.leases import LeaseLost
from sessions_app.store.log import Entry
from tests.store.support import fall_silent, new_claim, new_worker, stored

pytestmark = pytest.mark.django_db(transaction=True)
row_locks = pytest.mark.skipif(db.SQLITE, reason="SQLite has one lock for all writes")


@pytest.fixture
def elsewhere():
    def run(job, *args):
        try:
            return job(*args)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        yield lambda *job: threads.submit(run, *job)


def claim_all(worker_id, session_ids):
    return claims.claim(worker_id, [claims.Free(each, "streaming", False) for each in session_ids])


def say(worker_id, session, number, in_doubt=False):
    entry = Entry(Record.of(number, TextDelta(worker_id.hex)), 0, None)
    commit(worker_id, [Append(session, [entry])], in_doubt)


def reap(worker_id):
    return leases.reap([peer for peer in leases.peers(uuid4()) if peer.id == worker_id])


def test_only_the_sessions_of_the_worker_that_is_gone_are_freed():
    dead, slow, living = new_worker(), new_worker(), new_worker()
    session = new_claim(dead).session
    new_claim(slow)
    assert reap(dead) == 1
    assert (leases.renew(dead, False), leases.renew(slow, False)) == (False, True)
    assert claims.news(living).free == [(session.id, "streaming", False)]
    claim = claims.resume(*claim_all(living, [session.id]), living)
    assert (claim.interrupted, claim.session.epoch, claim.session.crashes) == (True, 2, 1)


def test_a_claim_survives_an_outage_while_its_log_is_read(monkeypatch):
    old, new = new_worker(), new_worker()
    session_id = new_claim(old).session.id
    leases.retire(old)
    [session] = claim_all(new, [session_id])
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr("sessions_app.store.log.entries", Mock(side_effect=OperationalError))
        claims.resume(session, new)
    assert claims.resume(session, new).session.epoch == Session.objects.get().epoch


def test_a_worker_that_froze_after_its_claim_does_not_resume_its_successors_log():
    first, frozen, successor = new_worker(), new_worker(), new_worker()
    session_id = new_claim(first).session.id
    leases.retire(first)
    [session] = claim_all(frozen, [session_id])
    leases.retire(frozen, crashed=True)
    say(successor, *claim_all(successor, [session_id]), 2)
    with pytest.raises(LeaseLost):
        claims.resume(session, frozen)


def test_a_worker_that_renews_at_the_last_moment_keeps_its_lease():
    late, other = new_worker(), new_worker()
    new_claim(late)
    fall_silent(late)
    suspects = leases.peers(other)
    leases.renew(late, False)
    assert (len(suspects), leases.reap(suspects)) == (1, 0)
    assert Session.objects.get().worker_id == late


def test_the_fence_refuses_a_write_that_nothing_else_would_stop():
    old = new_worker()
    session = new_claim(old).session
    reap(old)
    for in_doubt in (False, True):
        with pytest.raises(LeaseLost):
            say(old, session, 2, in_doubt)  # nobody has written event 2
    with pytest.raises(LeaseLost):
        claim_all(old, [session.id])
    assert len(stored(session.id)) == 1


def test_workers_that_race_claim_each_session_once(elsewhere):
    old = new_worker()
    sessions = sorted(new_claim(old).session.id for _ in range(20))
    leases.retire(old)
    races = [elsewhere(claim_all, worker, sessions) for worker in [new_worker() for _ in range(4)]]
    assert sorted(session.id for race in races for session in race.result()) == sessions
    assert set(Session.objects.values_list("epoch", "crashes")) == {(2, 0)}


@pytest.mark.parametrize("seed", range(3))
def test_no_write_lands_after_a_takeover_whenever_it_comes(elsewhere, seed):
    chance = random.Random(seed)
    for _ in range(5):
        old, new, far_enough = new_worker(), new_worker(), threading.Event()
        session, moment = new_claim(old).session, chance.randint(2, 8)

        def write_on(old=old, session=session, moment=moment, far_enough=far_enough):
            with pytest.raises(LeaseLost):
                for number in range(2, 10**6):
                    say(old, session, number)
                    if number >= moment:
                        far_enough.set()
                        threading.Event().wait(0.001)

        writing = elsewhere(write_on)
        assert far_enough.wait(30)
        leases.retire(old, crashed=True)
        resumed = claims.resume(*claim_all(new, [session.id]), new)
        writing.result()
        assert stored(session.id)[-1].id == resumed.progress.fold.last_id


@row_locks
def test_a_worker_frozen_in_a_commit_is_reaped_once_the_database_has_ended_it(elsewhere, settings):
    settings.UNBROKEN |= {"LEASE_SECONDS": 2}
    frozen, other = new_worker(), new_worker()
    session, inside, thaw = new_claim(frozen).session, threading.Event(), threading.Event()

    def freeze_in_commit():
        with db.transaction():
            leases.fence(frozen)
            say(frozen, session, 2)
            inside.set()
            thaw.wait(60)

    stuck = elsewhere(freeze_in_commit)
    assert inside.wait(30)
    while not reap(frozen):
        assert not stuck.done()
    thaw.set()
    assert outages.is_outage(stuck.exception())
    assert (len(stored(session.id)), list(Worker.objects.values_list("id", flat=True))) == (1, [other])


@row_locks
def test_a_locked_row_is_not_taken_for_an_outage(elsewhere):
    worker = new_worker()
    session = new_claim(worker).session
    with db.transaction():
        Session.objects.select_for_update().get(id=session.id)
        assert isinstance(elsewhere(outages.refusing()(say), worker, session, 2).exception(30), Locked)


@row_locks
def test_a_commit_in_doubt_waits_for_its_first_try(elsewhere):
    worker = new_worker()
    session = new_claim(worker).session
    waiting = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with db.transaction():
        say(worker, session, 2)
        retry = elsewhere(say, worker, session, 2, True)
        while sql.rows(waiting) == [(0,)]:
            assert not retry.done()
    retry.result()
    assert len(stored(session.id)) == 2


@row_locks
@pytest.mark.parametrize("end", [reap, leases.retire])
def test_a_locked_row_keeps_only_its_own_session_with_a_worker_that_is_gone(elsewhere, end):
    gone, living = new_worker(), new_worker()
    locked, other = new_claim(gone).session, new_claim(gone).session
    with db.transaction():
        Session.objects.select_for_update().get(id=locked.id)
        assert elsewhere(end, gone).result(30) == 1
        assert [each.id for each in claims.news(living).free] == [other.id]
        assert isinstance(elsewhere(say, gone, other, 2).exception(30), LeaseLost)
    assert not leases.renew(gone, False)
    assert (reap(gone), Worker.objects.get().id) == (1, living)
