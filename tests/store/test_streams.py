"""A closed stream stops counting toward its user's limit."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.db import transaction

from sessions_app.models import OpenStream
from sessions_app.runtime.streams import Streams
from sessions_app.store import db
from sessions_app.store.access import Caller


@pytest.mark.parametrize("rolled_back", [False, True])
async def test_also_if_the_next_one_opens_in_a_middlewares_transaction(rig, rolled_back):
    streams = Streams(SimpleNamespace(id=rig.worker_id))

    def two_requests():
        alice, bob = (User.objects.create(username=name) for name in ("alice", "bob"))
        streams.count(Caller(alice), ended := Future(), feed=False)
        ended.set_result(None)
        with transaction.atomic():
            streams.count(Caller(bob), Future(), feed=False)
            transaction.set_rollback(rolled_back)

    await db.write(two_requests)
    if rolled_back:  # otherwise Bob's request has seen to it
        await streams.forget_closed()
    counted = await db.read(list, OpenStream.objects.values_list("owner__username", flat=True))
    assert counted == ([] if rolled_back else ["bob"])
