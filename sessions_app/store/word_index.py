"""The index of stored text: FTS5 on SQLite, and GIN on PostgreSQL. Neither needs an extension.

An entry lists the different words of a text, as `plain` writes them, and the database indexes its terms:
the start of each word, and each pair of letters in scripts that do not set their words apart.
The index only proposes entries. Whoever asks checks the words themselves, and the caller's access.
"""

import re
import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Max, QuerySet
from django.db.models.functions import Left, Length
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from ..models import Conversation, SearchEntry
from . import db, sql
from .search import OVERLAP, WORD_LENGTH, plain

LOCK = "unbroken word index"  # held for every change to entries
TITLE = 0  # in place of a session's number
PIECE_LENGTH = 2**15  # of the text for one entry
RUN_LENGTH = 1024  # a longer word is cut into overlapping ones, so that a repetitive text shrinks
ENTRIES_AT_ONCE = 100
WORDS_AT_ONCE = 2**16  # in characters, for one transaction
SHORTEST_START = 3  # fewer letters start too many words, so they count only as a whole word
MERGED_PAGES = 50  # in one transaction
FIRST_WINDOW = 2**14  # of entries
SAMPLED_ENTRIES, SAMPLED_LENGTH = 200, 4096

# The function `unbroken_terms`, which a migration gives PostgreSQL, has a copy of these three.
_TERM_LENGTH = 12
_SEPARATORS = (
    "\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\xbf\xd7\xf7\u05be\u060c\u061b\u061f\u06d4\u0964\u0965"
    "\u2000-\u206f\u3000-\u3004\u3008-\u303f\ufe00-\ufe6f"
)
# Hebrew, Arabic and Korean join small words to larger ones. The others, and symbols, use no spaces at all.
_UNSPACED = (
    "\u05d0-\u05f2\u0620-\u06d3\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f"
    "\u20a0-\u2bff\u3005-\u3007\u3040-\u9fff\ua000-\ua4cf\ua980-\ua9df\uac00-\ud7af\uf900-\ufaff"
    "\U0001f000-\U0003ffff"
)
_words_in = re.compile(f"[^{_SEPARATORS}{_UNSPACED}]+").findall
_runs_in = re.compile(f"[{_UNSPACED}]+").findall

_ENTRIES = sql.table(SearchEntry)
_FTS = "sessions_app_searchterms"
_ROWS = "json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(%s)"
_ADD = f"INSERT INTO {_FTS} (rowid, terms) SELECT {_ROWS}"
_REMOVE = f"INSERT INTO {_FTS} ({_FTS}, rowid, terms) SELECT 'delete', {_ROWS}"
_FIND = (
    f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM {_FTS}(%s)"
    " WHERE rowid > %s AND rowid <= %s LIMIT %s)"
    if db.SQLITE
    else "SELECT coalesce(json_agg(id), '[]')::text FROM unbroken_find(%s::tsquery, %s, %s, %s) id"
)
_ALL, _ANY, _START = (" AND ", " OR ", "*") if db.SQLITE else (" & ", " | ", ":*")
_TERM = '"{}"' if db.SQLITE else "'{}'"
_NO_LIMIT = 2**62


def label(kind: str, value: object) -> str:
    """A term that stands for an owner, a sender or a scope."""
    return f"0x{zlib.crc32(f'{kind} {value}'.encode()):08x}"


SPLIT = label("split", True)  # on the entries of a text that has several


def _terms(entry: SearchEntry) -> str:
    text = f"{entry.labels} {entry.words}"
    pairs = [run[start : start + 2] for run in _runs_in(text) for start in range(len(run))]
    return " ".join([word[:_TERM_LENGTH] for word in _words_in(text)] + pairs)


class Draft(NamedTuple):
    """An entry with its terms, which are worked out before the database is locked."""

    entry: SearchEntry
    terms: str

    @classmethod
    def of(cls, entry: SearchEntry) -> Draft:
        return cls(entry, _terms(entry) if db.SQLITE else "")


def drafts(conversation: Conversation, number: int, text: str, labels: Sequence[str] = ()) -> Iterator[Draft]:
    starts = range(0, len(text) or 1, PIECE_LENGTH)
    own = [label("owner", conversation.owner_id), label("scope", conversation.scope)]
    all_labels = plain(" ".join([*own, *labels, *([SPLIT] if len(starts) > 1 else [])]))
    for piece, start in enumerate(starts):
        words = dict.fromkeys(plain(text[start : start + PIECE_LENGTH + OVERLAP]).split())
        for long in [word for word in words if len(word) > RUN_LENGTH + WORD_LENGTH]:
            del words[long]
            cuts = range(0, len(long), RUN_LENGTH)
            words |= dict.fromkeys(long[cut : cut + RUN_LENGTH + WORD_LENGTH] for cut in cuts)
        place = {"conversation_id": conversation.id, "number": number, "piece": piece}
        yield Draft.of(SearchEntry(**place, labels=all_labels, words=" ".join(words)))


def add(new: Sequence[Draft]) -> None:
    """Call this under `LOCK`. An entry that is there already stays as it is."""
    nearby = SearchEntry.objects.filter(
        conversation__in={entry.conversation_id for entry, _ in new},
        number__in={entry.number for entry, _ in new},
    )
    there = set(nearby.values_list("conversation", "number", "piece"))
    new = [each for each in new if (each[0].conversation_id, each[0].number, each[0].piece) not in there]
    SearchEntry.objects.bulk_create([entry for entry, _ in new])
    _tell_sqlite(_ADD, new)


def _remove(old: Sequence[Draft]) -> None:
    rows: Any = SearchEntry.objects.filter(id__in=[entry.id for entry, _ in old])
    rows._raw_delete(rows.db)  # `delete` would send a signal for each
    _tell_sqlite(_REMOVE, old)


def _tell_sqlite(statement: str, changed: Sequence[Draft]) -> None:
    """Not by triggers, which Django drops whenever a migration rebuilds their table."""
    if db.SQLITE and changed:
        sql.execute(statement, msgspec.json.encode([(entry.id, terms) for entry, terms in changed]).decode())


@receiver([post_save, post_delete], sender=SearchEntry)
def _follow_the_orm(instance: SearchEntry, created: bool | None = None, **_: object) -> None:
    """For `loaddata`, and for a project that deletes a conversation itself."""
    if created is not False:
        _tell_sqlite(_ADD if created else _REMOVE, [Draft.of(instance)])


def remove_some(entries: QuerySet[SearchEntry]) -> bool:
    """One transaction. It says whether there were any."""
    with db.transaction(LOCK):
        lengths = dict(entries.values_list("id", Length("words"))[:ENTRIES_AT_ONCE])
        some = list(lengths)[: bisect(list(accumulate(lengths.values())), WORDS_AT_ONCE) + 1]
        _remove([Draft.of(entry) for entry in SearchEntry.objects.filter(id__in=some)])
    return bool(some)


def retitle(conversation_id: UUID) -> None:
    """Call this under `LOCK`, with each new title."""
    conversation = Conversation.objects.get(id=conversation_id)
    _remove(
        [Draft.of(entry) for entry in SearchEntry.objects.filter(conversation=conversation, number=TITLE)]
    )
    add(list(drafts(conversation, TITLE, conversation.title)))


def hand_over(conversations: QuerySet[Conversation], old_owner: object, new_owner: object) -> None:
    """Call this under `LOCK`, when conversations change hands."""
    for entry in SearchEntry.objects.filter(conversation__in=conversations):
        _remove([Draft.of(entry)])
        entry.labels = entry.labels.replace(label("owner", old_owner), label("owner", new_owner), 1)
        entry.save(force_insert=True)


def merge_some() -> bool:
    """For SQLite, where each transaction adds a segment with its own terms. Say if there was work."""
    with db.transaction(LOCK):
        before = sql.rows("SELECT total_changes()")[0][0]
        sql.execute(f"INSERT INTO {_FTS} ({_FTS}, rank) VALUES ('merge', {MERGED_PAGES})")
        return bool(sql.rows("SELECT total_changes()")[0][0] - before > 1)


def query_for(word: str) -> str:
    """For the entries that may hold this word. Empty if the index cannot tell, as for punctuation."""
    wanted = plain(word)[:WORD_LENGTH]
    words, terms = _words_in(wanted), []
    for position, each in enumerate(words, 1):
        may_go_on = position == len(words) and wanted.endswith(each)
        is_start = may_go_on and SHORTEST_START <= len(each) < _TERM_LENGTH
        terms.append(_TERM.format(each[:_TERM_LENGTH]) + (_START if is_start else ""))
    for run in _runs_in(wanted):
        # Each term costs the reading of its list, so only as many pairs as cover the letters.
        pairs = [run[: end + 2][-2:] for end in range(0, len(run), 2)]
        terms += map(_TERM.format, pairs) if run[1:] else [_TERM.format(run) + _START]
    return all_of(terms)


def shares(words: Iterable[str]) -> dict[str, float]:
    """How much of the latest entries holds each word, the rarest first."""
    latest = SearchEntry.objects.order_by("-id").values_list("labels", Left("words", SAMPLED_LENGTH))
    sample = [" ".join(entry) for entry in latest[:SAMPLED_ENTRIES]]
    wanted = {word: plain(word) for word in words}
    counts = sorted((sum(each in entry for entry in sample), word) for word, each in wanted.items())
    return {word: count / (len(sample) or 1) for count, word in counts}


def labelled(name: str) -> str:
    return _TERM.format(name)


def all_of(queries: Iterable[str]) -> str:
    return _ALL.join(f"({query})" for query in dict.fromkeys(queries) if query)


def any_of(queries: Sequence[str]) -> str:
    return _ANY.join(f"({query})" for query in queries) if all(queries) else ""


def find(query: str, most: int = _NO_LIMIT, after: int = 0, until: int = _NO_LIMIT) -> list[int]:
    """The ids of entries, in no fixed order."""
    return msgspec.json.decode(sql.rows(_FIND, query, after, until, most)[0][0], type=list[int])


def newest_first(query: str) -> Iterator[int]:
    """In growing windows, because GIN cannot give its entries in order."""
    until, window = SearchEntry.objects.aggregate(last=Max("id", default=0))["last"], FIRST_WINDOW
    while until > 0:
        found = find(query, after=until - window, until=until)
        yield from sorted(found, reverse=True)
        until -= window
        window *= 4 if found else 64
