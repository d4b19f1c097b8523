"""Search gives the same on both databases, whatever the case, the accents and the pattern."""

import random
import unicodedata

from django.contrib.auth.models import User
from django.db import connection

from sessions_app.admin import people
from sessions_app.models import Session
from sessions_app.store import search
from tests.operations.logs import live

SAME = [
    ("Crème Brûlée", "creme brulee"),
    ("Émile", "émile"),
    ("Straße", "STRASSE"),
    ("İstanbul ılık", "istanbul ilik"),
    ("Łódź Tromsø cœur", "lodz tromso coeur"),
    ("Tiếng Việt đẹp", "tieng viet dep"),
    ("ΟΔΌΣ", "οδος"),
    ("Ёлка", "елка"),
    ("שָׁלוֹם", "שלום"),
    ("مُحَمَّد", "محمد"),
    ("ＡＢＣ１ ﬁn", "abc1 fin"),
    ("한국어 がっこう", "한국어 がっこう"),
    ("don’t", "don't"),
    ("ANN_100%", "ann_100%"),
    ("[a-z]\\ ^(.*)$ 🎉", "[A-Z]\\ ^(.*)$ 🎉"),
]


def finds(text, word):
    Session.objects.update(prompt=text)
    found, as_a_name = (
        Session.objects.filter(holds("prompt", word)).exists() for holds in (search.holds, search.name_holds)
    )
    assert as_a_name == found
    return found


def test_either_spelling_finds_the_other(db):
    live()
    for one, other in SAME:
        spellings = {one, other, unicodedata.normalize("NFD", one)}
        for text in spellings:
            assert all(finds(f"a {text} b", word) for word in spellings), text
        assert not finds("something else", one)
    for text, word in [("がっこう", "かっこう"), ("한", "하"), ("ไม่ดี", "ไมดี"), ("abc", "a.c"), ("abc", "%")]:
        assert not finds(text, word), text


def test_random_words_are_found_as_in_the_plain_text(db):
    live()
    chance, letters = random.Random(1), ["a", "Á", "a\u0301", "b", "-", "Я", "я", "\\", "]", "好"]
    for _ in range(150):
        text, word = ("".join(chance.choices(letters, k=length)) for length in (30, 2))
        assert finds(text, word) == (search.plain(word) in search.plain(text)), (text, word)


def test_a_word_is_found_anywhere_in_a_long_repetitive_text(db):
    live()
    for filler in "-é":
        for word in (filler * 63 + "x", "x" + filler * 63):
            assert not finds(filler * 500_000, word)
            assert finds(filler * (search.CHUNK_LENGTH - 1) + "x" + filler * 100, word)


def test_people_are_found_in_a_column_that_ignores_case(db):
    if connection.vendor == "postgresql":
        connection.cursor().execute(
            "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
            " ALTER TABLE auth_user ALTER email TYPE varchar(254) COLLATE any_case"
        )
    for name, email in [("first", "Ines@example.com"), ("second", "Inès@example.com"), ("third", "")]:
        User.objects.create(username=name, email=email)
    assert sorted(map(str, people.with_name_part("INES"))) == ["first", "second"]
