"""The writer: what is appended is stored once, in order, whatever happens to a commit."""

import asyncio
import random

import pytest
from django.db import OperationalError

from sessions_app.models import Conversation, Decision, Session, UsageRecord
from sessions_app.protocol.events import Done, ReasoningDelta, TextDelta, ToolApproval
from sessions_app.store import db, decisions, leases, open_log, writer
from sessions_app.store.leases import LeaseLost


def said(records, kind="text_delta"):
    return "".join(record.event.delta for record in records if record.type == kind)


async def end(log):
    log.append(Done("stop"))
    log.close()
    await log.committed()


async def test_one_commit_holds_every_session_and_merges_adjacent_deltas(rig):
    logs = [await rig.open_log() for _ in range(3)]
    for log in logs:
        for delta in (ReasoningDelta("h"), ReasoningDelta("m"), TextDelta("a"), TextDelta("b")):
            log.say(delta)
    await logs[0].committed()
    assert [len(appends) for appends in rig.commits] == [3]
    assert [record.event for record in await rig.stored(logs[2])][1:] == [
        ReasoningDelta("hm"),
        TextDelta("ab"),
    ]


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["ok \ud83c", "\udf89"], "ok 🎉"),
        (["x\ud83c"], "x\ufffd"),
        (['"\\u0000\u2028\r\n'], '"\\u0000\u2028\r\n'),
    ],
    ids=["a split pair", "a lone half", "escapes"],
)
async def test_awkward_text_is_stored_the_same_on_each_database(rig, pieces, text):
    log = await rig.open_log()
    for piece in pieces:
        log.say(TextDelta(piece))
        await log.committed()
    await end(log)
    assert said(await rig.stored(log)) == text


@pytest.mark.parametrize("seed", range(4))
async def test_commits_that_fail_or_lose_their_reply_store_each_event_once(rig, monkeypatch, seed):
    luck, commit = random.Random(seed), writer.commit

    def unreliable(*args):
        fate = luck.choice(["fails", "reply is lost", "works"])
        if fate != "fails":
            commit(*args)
        if fate != "works":
            raise OperationalError(fate)

    async def answer(chance):
        log, words = await rig.open_log(), [f"{n}字 " * chance.choice([1, 1, 2000]) for n in range(15)]
        for word in words:
            log.say(TextDelta(word))
            await chance.choice([log.committed, lambda: asyncio.sleep(0.001), lambda: asyncio.sleep(0)])()
        await end(log)
        return log, "".join(words)

    monkeypatch.setattr(writer, "commit", unreliable)
    monkeypatch.setattr(db, "RETRY_SECONDS", 0)
    answers = await asyncio.gather(*(answer(random.Random(f"{seed}/{n}")) for n in range(5)))
    appends = [append for appends in rig.commits for append in appends]
    for log, text in answers:
        records = await rig.stored(log)
        assert [record.id for record in records] == list(range(1, len(records) + 1))
        assert (said(records), records[-1].type) == (text, "done")
        shown = [entry.record for each in appends if each.session is log.session for entry in each.entries]
        assert shown == records[1:]
    assert await db.read(UsageRecord.objects.count) == 5


async def test_an_outage_shows_nothing_and_fills_only_a_bounded_buffer(rig, monkeypatch):
    log, tries = await rig.open_log(), []

    def down(*args):
        tries.append(args)
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(writer, "commit", down)
        log.say(TextDelta("a"))
        while len(tries) < 2:
            await asyncio.sleep(0.01)
        log.say(TextDelta("b" * open_log.BUFFER_BYTES + "b"))
        assert (log.full, rig.commits) == (True, [])
    await log.committed()
    assert (log.full, len(said(await rig.stored(log)))) == (False, open_log.BUFFER_BYTES + 2)


async def test_a_deleted_session_does_not_fail_the_others_in_its_commit(rig):
    logs = [await rig.open_log() for _ in range(5)]
    await db.write(Conversation.objects.filter(id=logs[3].session.conversation_id).delete)
    for log in logs:
        log.say(TextDelta("a"))
    with pytest.raises(LeaseLost):
        await logs[3].committed()
    assert [said(await rig.stored(log)) for log in logs] == ["a", "a", "a", "", "a"]
    assert [log.refused for log in logs] == [False, False, False, True, False]


async def test_text_after_an_ending_does_not_fail_the_others_in_its_commit(rig):
    wrong, sound = await rig.open_log(), await rig.open_log()
    wrong.append(Done("stop"))
    wrong.say(TextDelta("late"))
    await end(sound)
    assert (wrong.refused, len(await rig.stored(wrong)), len(await rig.stored(sound))) == (True, 1, 2)


async def test_a_fault_in_the_writer_leaves_no_gap_and_nobody_waiting(rig, monkeypatch):
    log = await rig.open_log()
    with monkeypatch.context() as patch:
        patch.setattr(writer.Writer, "_store", None)
        log.say(TextDelta("lost"))
        with pytest.raises(LeaseLost):
            await log.committed()
    log.say(TextDelta("later"))
    await end(other := await rig.open_log())
    assert (len(await rig.stored(log)), len(await rig.stored(other))) == (1, 2)


async def test_a_worker_that_lost_its_lease_stores_and_shows_nothing(rig):
    talking, ending = await rig.open_log(), await rig.open_log()
    await db.write(leases.retire, rig.worker_id, True)  # and nobody tells the writer
    talking.say(TextDelta("stale"))
    with pytest.raises(LeaseLost):
        await end(ending)
    assert (talking.refused, rig.commits) == (True, [])
    assert [len(await rig.stored(log)) for log in (talking, ending)] == [1, 1]


@pytest.mark.parametrize("crossing", [None, "cancel", "decision"])
async def test_a_waiting_session_holds_no_worker_and_keeps_what_crossed_its_last_commit(rig, crossing):
    log = await rig.open_log()
    log.append(ToolApproval("c1", "refund", {}))
    await log.committed()
    if crossing == "cancel":
        await db.write(decisions.cancel, log.session.id)
    if crossing == "decision":
        await db.write(decisions.record, Decision(session_id=log.session.id, call_id="c1", approved=True))
    log.close()
    await log.committed()
    row = await db.read(Session.objects.values_list("worker", "free", "phase").get)
    assert row == (None, bool(crossing), "cancelling" if crossing == "cancel" else "waiting")
