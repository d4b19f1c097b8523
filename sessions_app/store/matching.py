"""Which sessions and conversations hold some words.

The newest are simply read, which is quickest for a common word or a short list, and finds a word in the
middle of another too. Among the older ones, only those that the index proposes are read.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan, IsNull

from ..models import LIVE, UNPACKED, Conversation, SearchEntry, Session
from . import db, sql, word_index
from .access import Listing
from .search import WORD_LENGTH, holds, plain

NEWEST_CONVERSATIONS = 200
NEWEST_SESSIONS = 1200
MOST_PROPOSED = 1500  # with more entries, the word is so common that reading on finds a page sooner
COMMON = 0.04  # the same, as a share of all sessions. The index takes long to list so many.
CHECKED_AT_ONCE = 250

_IDS = "SELECT value FROM json_each(%s)" if db.SQLITE else "SELECT json_array_elements_text(%s::json)::bigint"
_SESSIONS_OF_ENTRIES = (
    f"SELECT s.id FROM {sql.table(SearchEntry)} e CROSS JOIN {sql.table(Session)} s"
    f" WHERE e.id IN ({_IDS}) AND s.conversation_id = e.conversation_id AND s.number = e.number"
)


def any_row(rows: QuerySet[Any]) -> Q:
    # Not EXISTS, which PostgreSQL answers by searching every user's rows.
    return Q(IsNull(Subquery(rows.values("pk")[:1]), False))


def said(word: str) -> Q:
    """Whether a session's prompt or ended answer holds the word or phrase."""
    entries = SearchEntry.objects.filter(conversation=OuterRef("conversation"), number=OuterRef("number"))
    parts = plain(word)[:WORD_LENGTH].split()
    indexed = Q(*(any_row(entries.filter(GreaterThan(StrIndex("words", Value(part)), 0))) for part in parts))
    if len(parts) != 1:  # an entry does not keep the order of its words
        indexed &= holds("prompt", word) | holds("answer", msgspec.json.encode(word).decode()[1:-1])
    return indexed | Q(packed=False) & (holds("prompt", word) | holds("text", word))


def conversations(
    listing: Listing, among: QuerySet[Conversation], words: Sequence[str], most: int
) -> list[Any]:
    """The first of `among`, which has the latest first, that hold each word in their title or a session."""
    matches, sessions = among, Session.objects.filter(conversation=OuterRef("id"))
    for word in words:
        matches = matches.filter(holds("title", word) | any_row(sessions.filter(said(word))))
    edge = words and among.values_list("updated_at", flat=True)[NEWEST_CONVERSATIONS:].first()
    if not edge:
        return list(matches[:most])
    found = list(matches.filter(updated_at__gt=edge)[:most])
    if len(found) == most:
        return found
    older = matches.filter(updated_at__lte=edge)
    if (proposed := _proposed(listing, words)) is not None:
        older = older.filter(id__in=proposed)
    return found + list(older[: most - len(found)])


def _proposed(listing: Listing, words: Sequence[str]) -> set[UUID] | None:
    """Conversations that include all the matches, or None if that would be too many."""
    # Those that are not indexed come first, because each may be in the index a moment later.
    listed = Exists(listing.candidates.filter(id=OuterRef("conversation")))
    waiting = [
        conversation_id
        for state in (LIVE, UNPACKED)
        for conversation_id in Session.objects.filter(state, listed).values_list("conversation", flat=True)[
            :MOST_PROPOSED
        ]
    ]
    if len(waiting) >= MOST_PROPOSED:
        return None
    whose = ("scope", listing.scope) if listing.owner_id is None else ("owner", listing.owner_id)
    theirs = word_index.labelled(word_index.label(*whose))
    # One word is enough, and the others may be in other sessions.
    for query in filter(None, map(word_index.query_for, word_index.shares(words))):
        entries = word_index.find(word_index.all_of([theirs, query]), MOST_PROPOSED)
        if len(entries) < MOST_PROPOSED:
            found = SearchEntry.objects.filter(id__in=RawSQL(_IDS, [_json(entries)]))
            return {*waiting, *found.values_list("conversation", flat=True)}
    return None


def sessions(among: QuerySet[Session], matches: Q, queries: Mapping[str, str], most: int) -> list[UUID]:
    """The newest that match. `queries` has one for each word, for all indexed sessions that it matches."""
    among, usable = among.order_by("-created_at"), {word: query for word, query in queries.items() if query}
    rows = among.filter(matches).values_list("created_at", "id")
    edge = usable and among.values_list("created_at", flat=True)[NEWEST_SESSIONS:].first()
    found = set((rows.filter(created_at__gt=edge) if edge else rows)[:most])
    if edge and len(found) < most:
        older = rows.filter(created_at__lte=edge)
        if len(found) > COMMON * NEWEST_SESSIONS:
            found.update(older[: most - len(found)])
        else:
            found.update(_by_index(older.order_by(), usable, most - len(found)))
    return [session_id for _, session_id in sorted(found, reverse=True)[:most]]


def _by_index(rows: QuerySet[Any, Any], queries: Mapping[str, str], most: int) -> Iterator[Any]:
    for state in (LIVE, UNPACKED):
        yield from rows.filter(id__in=Session.objects.filter(state).values("id"))[:most]
    shares = word_index.shares(queries)
    rare = [queries[word] for word in shares if shares[word] < COMMON] or [queries[word] for word in shares]
    # The words of a text with several entries may each be in another.
    split = word_index.all_of([word_index.labelled(word_index.SPLIT), rare[0]])
    query = word_index.any_of([word_index.all_of(rare), split]) if rare[1:] else rare[0]
    entries, found = word_index.newest_first(query), set[Any]()
    while len(found) < most and (some := list(islice(entries, CHECKED_AT_ONCE))):
        found.update(rows.filter(id__in=RawSQL(_SESSIONS_OF_ENTRIES, [_json(some)])))
    yield from found


def _json(ids: Sequence[int]) -> str:
    return msgspec.json.encode(ids).decode()
