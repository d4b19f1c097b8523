"""A whole worker in the test's process, and sessions that it finds in a bad state."""

import asyncio

import pytest

from sessions_app.models import Event, Session
from sessions_app.runtime.worker import Worker
from sessions_app.store import db, leases
from tests.store.support import new_claim, new_worker


@pytest.fixture
async def worker(transactional_db, settings):
    settings.UNBROKEN |= {"LEASE_SECONDS": 1}
    worker = Worker(asyncio.get_running_loop())
    await worker.lease.registered.wait()
    yield worker
    await worker.shut_down(0)


async def types_until(worker, session_id, last):
    seen, stream = [], await worker.tails.open(session_id, 0)
    while last not in seen:
        seen += [record.type for record in await anext(stream)]
    await stream.aclose()
    return seen


async def test_a_session_whose_create_lost_its_reply_is_still_answered(worker):
    session = (await db.write(new_claim, worker.lease.id)).session
    assert (await types_until(worker, session.id, "text_delta"))[:2] == ["start", "resumed"]


async def test_a_damaged_log_does_not_hold_up_the_sessions_claimed_with_it(worker):
    def leave_behind():
        old = new_worker()
        sessions = [new_claim(old).session.id for _ in range(6)]
        Event.objects.filter(session__in=sessions[::2]).update(data="not JSON")
        leases.retire(old)
        return sessions[::2], sessions[1::2]

    damaged, sound = await db.write(leave_behind)
    for session_id in damaged:
        assert await types_until(worker, session_id, "error") == ["start", "error"]
    assert await db.read(Session.objects.filter(id__in=damaged, phase="failed").count) == 3
    for session_id in sound:
        assert (await types_until(worker, session_id, "text_delta"))[:2] == ["start", "resumed"]
    assert not await db.read(Session.objects.filter(id__in=sound, crashes__gt=0).exists)
