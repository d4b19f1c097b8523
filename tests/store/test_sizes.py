"""Pages, tails, shared folds and deletes are bounded in bytes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from sessions_app.errors import Refusal
from sessions_app.models import Conversation, Event, JournalRecord, Session
from sessions_app.protocol.events import Record, TextDelta, ToolResult, ToolStart
from sessions_app.runtime import follow
from sessions_app.store import log, removal, retention, shared, shelves
from sessions_app.store.commit import Append, insert
from sessions_app.store.log import Entry, Extent
from tests.operations.logs import ended, live, saying


def add(session, first_id, *events):
    entries = [Entry(Record.of(number, event), 0, None) for number, event in enumerate(events, first_id)]
    insert([Append(session, entries)])


@pytest.mark.parametrize("seed", range(3))
def test_pages_are_bounded_and_add_up_to_the_log(db, monkeypatch, seed):
    monkeypatch.setattr(shelves, "PAGE_BYTES", 1000)
    monkeypatch.setattr(shelves, "PAGE_EVENTS", 8)
    chance = random.Random(seed)
    deltas = [TextDelta("好" * chance.choice([1, 1, 1, 100, 900])) for _ in range(60)]
    session, other = live(*deltas), live(*deltas[:3])
    Event.objects.filter(session=session, number__in=[16, *range(20, 40)]).delete()
    cursor = chance.randrange(10)
    pages = list(log.pages(session.id, cursor))
    records = [record for page in pages for record in page]
    assert [record.id for record in records] == sorted({*range(cursor + 1, 62)} - {16, *range(20, 40)})
    assert all(sum(len(record.data) for record in page[:-1]) < 1000 for page in pages)
    assert len(pages) < 40
    assert [entry.record for entry in log.entries(session.id, cursor)] == records
    assert log.newer({session.id: cursor, other.id: 4}) == {session.id: pages[0]}


def test_a_damaged_note_is_left_out(db):
    session = live(TextDelta("a"))
    Event.objects.filter(number=1).update(note="{")
    assert [entry.note and entry.note.worker for entry in log.entries(session.id)] == [None, "web-1:1"]


async def test_a_tail_keeps_little_of_large_events():
    tail = follow.Tail(None, Extent(0, False))
    records = [Record.of(number, TextDelta("x" * 50_000)) for number in range(1, 129)]
    tail.extend(records)
    assert (tail.recent(126), tail.recent(125)) == (records[126:], [])
    tail.extend([Record.of(129, TextDelta("x" * 2**20))])
    assert (tail.last_id, tail.recent(128)) == (129, [])
    tail.quiet.cancel()


def test_sessions_come_a_few_at_a_time(db, monkeypatch):
    monkeypatch.setattr(log, "SESSIONS_BYTES", 5000)
    ids = [ended(saying("ok"), prompt="好" * length).id for length in (1, 1, 9000, 1000, 1000, 1)]
    sessions = log.sessions(ids)
    assert [next(sessions).id for _ in range(3)] == ids[:3]
    Conversation.objects.all().delete()
    with pytest.raises(Refusal):
        next(sessions)


def test_readers_share_one_fold_and_catch_up(transactional_db, monkeypatch):
    session = live(ToolStart("c", "look", {}), *[TextDelta("word ")] * 2000)
    read, newer = [], log.newer
    monkeypatch.setattr(
        log, "newer", lambda at: read.extend((found := newer(at)).get(session.id, [])) or found
    )

    def answer(_):
        try:
            return log.answer_of(session)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(answer, range(20)))
    add(session, 2003, TextDelta("more"), ToolResult("c", "ok", "seen"))
    later = log.answer_of(session)
    assert (later.text, later.parts[0].output, len(read)) == ("word " * 2000 + "more", "seen", 2004)
    assert {(each.text, each.parts[0].output) for each in answers} == {("word " * 2000, None)}
    monkeypatch.setattr(shared, "MOST_BYTES", 1000)
    shared.forget_idle()
    assert (log.answer_of(session), len(read)) == (later, 4008)


@pytest.mark.parametrize("how", ["purge", "prune"])
def test_each_transaction_deletes_few_bytes_and_events(db, settings, monkeypatch, how):
    monkeypatch.setattr(removal, "BYTES_AT_ONCE", 10_000)
    monkeypatch.setattr(removal, "EVENTS_AT_ONCE", 50)
    sessions = [ended(saying(*["x" * 3000] * 10, *"y" * 120), prompt="p" * 8000) for _ in range(3)]
    JournalRecord.objects.bulk_create(
        JournalRecord(session=each, number=n, data="j" * 4000) for each in sessions for n in range(9)
    )
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 0} if how == "prune" else {}
    Conversation.objects.update(hidden=how == "purge")

    def left():
        texts = [
            text for table in (Event, JournalRecord) for text in table.objects.values_list("data", flat=True)
        ]
        return sum(map(len, texts)), len(texts), Session.objects.count()

    before = left()
    # A new job for each step, as if the worker died after every transaction.
    while next(retention.prune(), None):
        removed = [earlier - later for earlier, later in zip(before, left(), strict=True)]
        before = left()
        assert all(amount <= most for amount, most in zip(removed, (10_000, 50, 1), strict=True))
        if how == "prune":
            assert all(log.extent(each.id) in (None, (132, True)) for each in sessions)
    assert left() == (0, 0, 3 if how == "prune" else 0)
