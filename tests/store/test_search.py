"""Search gives the same on both databases, whatever the case, the accents and the pattern."""

import random
import unicodedata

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
    ("[a-z]\\ ^(.*)$ 🎉", "[A-Z]\\ ^(.*)$ 🎉"),
]


def finds(text, word):
    Session.objects.update(prompt=text)
    return Session.objects.filter(search.holds("prompt", word)).exists()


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
