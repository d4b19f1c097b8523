"""Search among sessions too old to be simply read: it follows each change, and shows only one's own."""

import random
import unicodedata

import pytest
from django.contrib.auth.models import User
from django.core import serializers
from django.db import connection

from sessions_app.admin import finding
from sessions_app.models import Conversation, SearchEntry, Session
from sessions_app.store import access, conversations, db, matching, retention, word_index
from sessions_app.store.access import Caller
from sessions_app.store.recording import undeleted_sessions
from tests.operations.logs import EVENTFUL, ended, live, saying
from tests.store.test_packing import pack_all
from tests.store.test_search import SAME

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def nothing_is_new(monkeypatch):
    monkeypatch.setattr(matching, "NEWEST_CONVERSATIONS", 0)
    monkeypatch.setattr(matching, "NEWEST_SESSIONS", 0)
    monkeypatch.setattr(word_index, "FIRST_WINDOW", 2)


@pytest.fixture
def ann():
    return User.objects.create(username="ann")


def listed(user, query, scope=""):
    return [each.id for each in conversations.page(access.listed(Caller(user, scope)), query).conversations]


def in_admin(query, most=100):
    return finding.by_words(undeleted_sessions(), query, most)


def indexed(word):
    return word_index.find(word_index.query_for(word))


def is_found(session, query):
    found = session.conversation_id in listed(session.owner, query)
    assert found == (session.id in in_admin(query)), query
    return found


def test_any_script_is_found_in_any_spelling(ann):
    texts = [
        *SAME,
        ("今天上海多云，iPhone很贵", "上海 云 iphone 很贵"),
        ("วันนี้อากาศดีมาก", "อากาศ"),
        ("東京タワーへ行きました", "タワー"),
        ("학교에서 만나요", "학교"),
        ("قرأت الكتاب", "كتاب"),
        ("नमस्ते दुनिया।", "दुनिया"),
        ("**Invoice** INV-2027000000000123 (C++) costs €5", "invo inv-2027000000000123 c++ €5 **"),
    ]
    sessions = [ended(saying(unicodedata.normalize("NFD", text)), ann) for text, _ in texts]
    pack_all()
    for session, (text, query) in zip(sessions, texts, strict=True):
        assert is_found(session, query) and is_found(session, text), text
    for query in ("海上", "今多", "INV-2027000000000124", "c--", "かっこう", "firstEventId", "ann's"):
        assert listed(ann, query) == in_admin(query) == [], query


def test_the_index_proposes_each_text_for_any_words_of_it(ann):
    """Also that PostgreSQL's function and Python agree, at the edges of each range of characters."""
    chance = random.Random(1)
    edges = [
        chr(ord(each) + step) for each in word_index._SEPARATORS + word_index._UNSPACED for step in (-1, 0, 1)
    ]
    letters = [each for each in edges if each not in "\0\ud800"] + list("abc  'é上海") * 20
    conversation = Conversation.objects.create(owner=ann)
    for number in range(1, 60):
        text = "".join(chance.choices(letters, k=80))
        word_index.add(drafts := list(word_index.drafts(conversation, number, text)))
        for word in text.split():
            assert not word_index.query_for(word) or drafts[0].entry.id in indexed(word), ascii(word)
    assert indexed("absent") == []


def test_words_may_be_spread_over_a_conversation_or_a_long_text(ann, monkeypatch):
    monkeypatch.setattr(word_index, "PIECE_LENGTH", 2000)
    monkeypatch.setattr(word_index, "WORDS_AT_ONCE", 10)
    first = ended(saying("apple ", "-" * 5000, "好" * 3000, "上海", "好" * 3000, " pear"), ann)
    ended(saying("cherry"), ann, conversation=first.conversation)
    pack_all()
    assert is_found(first, "apple 好上海好 pear")
    assert (listed(ann, "cherry apple"), in_admin("cherry apple")) == ([first.conversation_id], [])


def test_the_admin_site_finds_phrases_people_models_and_endings(ann):
    cut, other = ended(EVENTFUL, ann, "Say “hello” twice"), ended(saying("mild is it"), model="tiny-2")
    pack_all()
    for query in ("ann", "length", "large ann 上海", '"it is mild"', '"say “hello"'):
        assert in_admin(query) == [cut.id], query
    assert (in_admin("tiny"), in_admin("mild"), in_admin("mild", 1)) == (
        [other.id],
        [other.id, cut.id],
        [other.id],
    )
    assert in_admin("withdrawn") == in_admin("get_weather") == listed(ann, "large") == []


def test_what_is_not_indexed_yet_is_found_too(ann):
    old = ended(saying("an apple"), ann, days_ago=2)
    pack_all()
    new, running = ended(saying("apples"), ann), live(owner=ann)
    Session.objects.filter(id=running.id).update(prompt="Apple?")
    assert listed(ann, "apple") == [each.conversation_id for each in (running, new, old)]
    assert in_admin("apple") == [running.id, new.id, old.id]


@pytest.mark.parametrize(("newest", "most_proposed"), [(0, 1000), (20, 1000), (20, 5), (1000, 1000)])
def test_pages_add_up_and_hold_only_the_callers_own(ann, monkeypatch, newest, most_proposed):
    monkeypatch.setattr(matching, "NEWEST_CONVERSATIONS", newest)
    monkeypatch.setattr(matching, "MOST_PROPOSED", most_proposed)
    monkeypatch.setattr(conversations, "PAGE_SIZE", 5)
    own = [ended(saying(["pear", "apple"][n % 2]), ann, days_ago=1 + n, scope="a") for n in range(30)]
    ended(saying("apple"), User.objects.create(username="bob"), scope="a")
    ended(saying("apple"), ann, scope="b")
    ended(saying("apple"), scope="a")
    pack_all()
    conversations.hide(own[1].conversation_id)
    found, before = [], ""
    while before is not None:
        page, before = conversations.page(access.listed(Caller(ann, "a")), "apple", before)
        found += page
    assert found == [each.conversation for each in own[3::2]]


def test_the_newest_are_found_by_the_middle_of_a_word(ann, monkeypatch):
    monkeypatch.setattr(matching, "NEWEST_CONVERSATIONS", 1)
    new, _ = (ended(saying("invoice"), ann, days_ago=age) for age in (1, 2))
    pack_all()
    assert listed(ann, "voice") == [new.conversation_id]


def test_titles_are_followed(ann):
    renamed_early, renamed_late = (ended(saying("hi"), ann).conversation for _ in range(2))
    Conversation.objects.filter(id=renamed_early.id).update(title="Walrus")  # as an earlier release did
    pack_all()
    for title in ("Zebra", "Giraffe"):
        conversations.rename(renamed_late, title)
    assert (listed(ann, "walrus"), listed(ann, "giraffe")) == ([renamed_early.id], [renamed_late.id])
    assert indexed("zebra") == listed(ann, "zebra") == []


def test_a_guests_conversation_is_found_by_its_new_owner(ann):
    session = ended(saying("apple"))
    pack_all()
    conversations.adopt([str(session.conversation_id)], ann)
    assert listed(ann, "apple") == [session.conversation_id]


def test_deleted_text_leaves_the_index_and_a_loaded_dump_enters_it(ann):
    purged, deleted, kept = (ended(saying(text), ann) for text in ("apple 上海", "pear", "cherry"))
    conversations.rename(purged.conversation, "Zebra")
    pack_all()
    conversations.hide(purged.conversation_id)
    list(retention.purge())
    deleted.conversation.delete()
    assert [len(indexed(word)) for word in ("apple", "上海", "zebra", "pear", "cherry")] == [0, 0, 0, 0, 1]
    dump = serializers.serialize("json", SearchEntry.objects.all())
    SearchEntry.objects.all().delete()
    for row in serializers.deserialize("json", dump):
        row.save()
    assert is_found(kept, "cherry")


@pytest.mark.django_db(transaction=True)
def test_it_survives_a_migration_that_rebuilds_its_tables(ann):
    before = ended(saying("apple"), ann)
    pack_all()
    if db.SQLITE:
        with connection.schema_editor() as editor:
            for table in (SearchEntry, Session, Conversation):
                editor._remake_table(table)
    after = ended(saying("apple"), ann)
    pack_all()
    assert is_found(before, "apple") and is_found(after, "apple")
    Conversation.objects.all().delete()
    assert indexed("apple") == []
