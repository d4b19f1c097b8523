"""A packed log reads exactly as its rows did, at every step of packing and whatever is wrong with it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from sessions_app.models import (
    Conversation,
    Event,
    EventPack,
    JournalPack,
    JournalRecord,
    SearchEntry,
    Session,
)
from sessions_app.protocol.events import Record, TextDelta
from sessions_app.runtime.follow import Tails
from sessions_app.store import db as database
from sessions_app.store import log, log_file, packing, packs, removal, retention, shelves, verify
from sessions_app.store.journal import Journal
from sessions_app.store.recording import Recording
from tests.operations.logs import EVENTFUL, INTERRUPTED, ended, live, saying

BITS = [
    "word",
    " ",
    "\r\n",
    '"',
    "\\",
    "%b",
    "%",
    "上海",
    "ไม่",
    "שָׁלוֹם",
    "🎉",
    "\u2028",
    "\ufeff",
    '"}',
    "x" * 300,
]
TYPES = ["text_delta", "text_delta", "text_delta", "reasoning_delta", "done", "hologram", "%s_delta", ""]


def pack_all():
    for _ in packing.pack_ended(0):
        pass


def text_of(chance, most=6):
    return "".join(chance.choices(BITS, k=chance.randrange(most)))


def random_row(chance, number):
    kind = chance.choice(TYPES)
    sound = Record.of(number, TextDelta(text_of(chance))).data.replace("text_delta", kind)
    damaged = [sound[: chance.randrange(len(sound))], sound[:-1] + ',"more":"1"}', text_of(chance)]
    data = sound if chance.random() < 0.7 else chance.choice(damaged)
    at = chance.choice([1_800_000_000_000 + number, 0, -5, 2**60])
    return number, kind, data, at, chance.choice(["", "", '{"worker":"网"}', "{"])


def all_that_readers_see(session_id):
    return (
        list(log.entries(session_id)),
        b"".join(map(log.frames, log.pages(session_id))),
        list(log_file.lines(session_id)),
        verify.faults(Recording.of(session_id)),
        sorted(log.of_type(session_id, "tool_start"), key=lambda record: record.id),
        list(shelves.JOURNAL.rows(session_id)),
        log.extent(session_id).last_id,
    )


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr(packing, "ROWS_AT_ONCE", 16)


@pytest.mark.parametrize("seed", range(40))
def test_any_rows_come_back_from_any_cursor(seed):
    chance = random.Random(seed)
    numbers = range(first := chance.choice([1, 9, 2**31 - 50]), first + chance.randrange(1, 40))
    rows, fold = [random_row(chance, number) for number in numbers], text_of(chance, 20)
    data = packs.pack(rows, fold)
    for cursor in range(first - 2, numbers[-1]):
        page = packs.Unpacked([(numbers, data)], fold, cursor)
        later = [row for row in rows if row[0] > cursor]
        records = [Record(*row[:3]) for row in later]
        assert (list(page.rows()), list(page), page[-1], page[1:]) == (
            later,
            records,
            records[-1],
            records[1:],
        )
        assert page.frames() == log.frames(records)


@pytest.mark.parametrize("seed", range(3))
def test_no_step_changes_what_readers_see(db, small_packs, seed):
    chance = random.Random(seed)
    texts = [text_of(chance) + "." for _ in range(40)]
    whole = [ended(timed) for timed in (EVENTFUL, INTERRUPTED, saying(*texts))]
    torn, wrong_fold, no_fold = (ended(saying(*texts)) for _ in range(3))
    for number in chance.sample(range(1, 43), 10):
        _, kind, data, _, note = random_row(chance, number)
        Event.objects.filter(session=torn, number=number).update(type=kind, data=data, note=note)
    Event.objects.filter(session=torn, number__in=chance.sample(range(1, 43), 5)).delete()
    Session.objects.filter(id=wrong_fold.id).update(text="something else")
    Session.objects.filter(id=no_fold.id).update(answer="{oops")
    JournalRecord.objects.bulk_create(
        JournalRecord(session=whole[0], number=n, data=f'{{"type":"ended","of":{n}}}') for n in range(1, 20)
    )
    before = {each.id: all_that_readers_see(each.id) for each in (*whole, torn, wrong_fold, no_fold)}
    # A new job for each step, as if the worker died after every transaction.
    while next(packing.pack_ended(0), "ended") is None:
        for session_id in [EventPack.objects.latest("session__ended_at").session_id]:
            assert all_that_readers_see(session_id) == before[session_id]
    assert {key: all_that_readers_see(key) for key in before} == before
    assert (Event.objects.count(), JournalRecord.objects.count()) == (0, 0)
    assert len(Journal.read(whole[0].id).entries) == 19
    assert all(log.extent(each.id) == (each.last_event_id, True) for each in whole)
    assert set(Session.objects.exclude(text="")) == {wrong_fold, no_fold}
    assert not EventPack.objects.filter(session__in=[wrong_fold, no_fold], uses_fold=True).exists()


async def test_a_reader_goes_on_while_its_log_is_packed(transactional_db, small_packs, monkeypatch):
    monkeypatch.setattr(shelves, "PAGE_EVENTS", 5)
    session = await database.write(ended, saying(*map(str, range(100))))
    expected, seen = await database.read(lambda: [each.record for each in log.entries(session.id)]), []
    steps = packing.pack_ended(0)
    async for records in await Tails().open(session.id, 0):
        seen += records
        await database.write_in_parts(lambda: next(steps, None))
    assert seen == expected
    assert await EventPack.objects.acount() == 7


def test_the_text_is_kept_once(db):
    chance = random.Random(1)
    session = ended(saying(*(chance.randbytes(20).hex() for _ in range(500))))
    pack_all()
    assert len(session.text) == 20_000
    assert len(EventPack.objects.get().data) < 1000
    assert Session.objects.get().text == ""


def test_large_events_make_small_packs(db):
    session = ended(saying(*"a" * 50, *["x" * 100_000] * 20))
    pack_all()
    assert (
        max(sum(len(each.data) for each in page) for page in log.pages(session.id)) < 2 * shelves.PAGE_BYTES
    )
    assert verify.faults(Recording.of(session.id)) == []


def test_small_packs_share_a_read(db, small_packs, django_assert_num_queries):
    session = ended(saying(*map(str, range(16 * shelves.PACKS_AT_ONCE * 2 - 2))))
    before = [each.record for each in log.entries(session.id)]
    pack_all()
    with django_assert_num_queries(6):  # for rows and for packs: twice, and once more to find the end
        assert [record for page in log.pages(session.id) for record in page] == before


def test_packs_of_any_size_with_and_without_the_fold_are_read_from_any_cursor(db, small_packs):
    chance = random.Random(1)
    sessions = [ended(saying(*map(str, range(length)))) for length in (200, 40)]
    for number in (20, 70, 90):  # text that the fold lacks, so that these packs are large
        large = Record.of(number, TextDelta(chance.randbytes(40_000).hex())).data
        Event.objects.filter(session=sessions[0], number=number).update(data=large)
    rows = {each.id: list(shelves.EVENTS.rows(each.id)) for each in sessions}
    pack_all()
    plain = packs.pack(rows[sessions[0].id][128:144])
    assert EventPack.objects.filter(number=144).update(uses_fold=False, data=plain) == 1
    for cursor in range(0, 203, 7):
        assert list(shelves.EVENTS.rows(sessions[0].id, cursor)) == rows[sessions[0].id][cursor:]
    together = shelves.EVENTS.packed(dict.fromkeys(rows, 3))
    assert {key: list(page.rows()) for key, page in together.items()} == {
        key: rows[key][3:16] for key in rows
    }
    assert packs.following(together[sessions[0].id]) is None  # the next is large


def test_only_what_has_ended_and_rested_is_packed(db):
    running, finishing = live(TextDelta("a")), ended(saying("a"), free=True)
    recent, old = ended(saying("a"), days_ago=0.0001), ended(saying("a"))
    list(packing.pack_ended())
    assert list(Session.objects.filter(packed=True)) == [old]
    assert set(Event.objects.values_list("session", flat=True)) == {running.id, finishing.id, recent.id}


def test_a_damaged_pack_costs_only_its_own_events(db, small_packs):
    session = ended(saying(*map(str, range(40))))
    before = list(log.entries(session.id))
    pack_all()
    EventPack.objects.filter(number=32).update(data=b"oops")
    after = list(log.entries(session.id))
    assert after[:16] + after[32:] == before[:16] + before[32:]
    assert {entry.record.type for entry in after[16:32]} == {packs.UNREADABLE}
    assert "event 17" in verify.faults(Recording.of(session.id))[0]


def test_a_log_that_cannot_be_packed_stays_and_holds_up_no_other(db, caplog):
    sessions = [ended(saying("a", "b")) for _ in range(3)]
    for number, at in ((1, 2**63 - 1), (2, -(2**63))):
        Event.objects.filter(session=sessions[1], number=number).update(at=at)
    before = list(log.entries(sessions[1].id))
    pack_all()
    assert list(Session.objects.filter(packed=False)) == [sessions[1]]
    assert list(log.entries(sessions[1].id)) == before
    assert f"session={sessions[1].id} Its log could not be packed" in caplog.text


def test_workers_pack_and_purge_side_by_side(transactional_db, small_packs, caplog):
    sessions = [ended(saying(*map(str, range(length)))) for length in [3, 40] * 8]
    kept = {each.id: all_that_readers_see(each.id) for each in sessions[4:]}

    def work(job):
        try:
            job()
        finally:
            connections.close_all()

    def delete():
        Conversation.objects.exclude(sessions__in=kept).update(hidden=True)
        list(retention.purge())

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, [pack_all, pack_all, pack_all, delete]))
    assert {key: all_that_readers_see(key) for key in kept} == kept
    assert (Event.objects.count(), SearchEntry.objects.count(), caplog.text) == (0, len(kept), "")


@pytest.mark.parametrize("steps", [1, 100])
def test_pruning_takes_the_packs_and_leaves_the_answer(db, settings, small_packs, steps):
    session = ended(saying(*"a" * 40))
    JournalRecord.objects.create(session=session, number=1, data="{}")
    list(zip(range(steps), packing.pack_ended(0), strict=False))
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 0}
    assert removal.Removed(*map(sum, zip(*retention.prune(), strict=True))) == (0, 1, 42)
    assert not any(table.objects.exists() for table in (Event, EventPack, JournalRecord, JournalPack))
    assert (log.extent(session.id), log.answer_of(Session.objects.get()).text) == (None, "a" * 40)
    assert verify.faults(Recording.of(session.id)) == []
