"""Following a log: from any cursor, at any speed, from the writer's memory or by the poll."""

import asyncio
import random

import pytest

from sessions_app.models import Conversation
from sessions_app.protocol.events import Done, ReasoningDelta, TextDelta
from sessions_app.runtime import follow
from sessions_app.runtime.follow import Tails
from sessions_app.store import db


async def read(tails, session_id, cursor=0, pause=float):
    records = []
    async for batch in await tails.open(session_id, cursor):
        records += batch
        await asyncio.sleep(pause())
    return records


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.thorough
async def test_every_reader_gets_exactly_what_follows_its_cursor(rig, monkeypatch, seed):
    for module in ("runtime.follow", "store.shelves"):
        monkeypatch.setattr(f"sessions_app.{module}.PAGE_EVENTS", 8)
        monkeypatch.setattr(f"sessions_app.{module}.PAGE_BYTES", [100, 10_000][seed % 2])
    monkeypatch.setattr(follow, "TAIL_BYTES", [30, 10_000][seed // 2])
    monkeypatch.setattr(follow, "TAIL_EVENTS", 3)
    monkeypatch.setattr(follow, "POLL_SECONDS", 0.01)
    chance, log, elsewhere, readers = random.Random(seed), await rig.open_log(), Tails(), []
    tail = rig.tails.begin_producing(log.session.id, log.progress.last_record)
    for step in range(40):
        cursor, slowness = chance.randint(0, log.progress.fold.last_id), chance.choice([0, 0, 0.02])
        reading = read(chance.choice([rig.tails, elsewhere]), log.session.id, cursor, slowness.__float__)
        readers.append((cursor, asyncio.create_task(reading)))
        for _ in range(chance.choice([1, 2, 30])):
            log.say(chance.choice([TextDelta, ReasoningDelta])(str(step)))
        await log.committed()
        if step == 30:  # as in a takeover: the log goes on, but this process is no longer told
            rig.tails.end_producing(tail)
            monkeypatch.setattr(rig.tails, "publish", lambda *_: None)
    log.append(Done("stop"))
    log.close()
    await log.committed()
    records = await rig.stored(log)
    for cursor, reader in readers:
        assert await reader == records[cursor:]
    assert rig.tails._tails == elsewhere._tails == {}
    assert rig.tails._poller is elsewhere._poller is None


async def test_readers_share_one_query(rig, monkeypatch):
    log, queries, newer = await rig.open_log(), [], follow.log.newer
    log.say(TextDelta("a"))
    log.append(Done("stop"))
    await log.committed()
    streams = [await rig.tails.open(log.session.id, 0) for _ in range(50)]
    monkeypatch.setattr(follow.log, "newer", lambda *args: queries.append(args) or newer(*args))
    batches = await asyncio.gather(*map(anext, streams))
    assert (batches, len(queries)) == ([await rig.stored(log)] * 50, 1)
    await asyncio.gather(*(stream.aclose() for stream in streams))


async def test_a_stream_ends_when_its_log_is_deleted(rig, monkeypatch):
    monkeypatch.setattr(follow, "LOOK_FOR_DELETED_SECONDS", 0)
    stream = await rig.tails.open((await rig.open_log()).session.id, 0)
    assert [record.type for record in await anext(stream)] == ["start"]
    await db.write(Conversation.objects.all().delete)
    assert [batch async for batch in stream] == []
