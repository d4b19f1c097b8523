"""Where logs and journals are kept: as rows while they grow, and later in packs.

Packing moves a session's rows from its start, each pack in one transaction, and never moves them back.
So a reader asks for rows first: whatever is missing before them is in a pack by then.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate, groupby, takewhile
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Model

from ..models import Event, EventPack, JournalPack, JournalRecord, Pack, Session
from . import db, sizes, sql
from .packs import Row, Unpacked, following

PAGE_EVENTS = 256
PAGE_BYTES = 2**17
PACKS_AT_ONCE = 8  # they share one read of the fold, which is often larger than all of them

WANTED = (
    "SELECT json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS cursor FROM json_each(%s)"
    if db.SQLITE
    else "SELECT (value->>0)::uuid AS id, (value->>1)::int AS cursor FROM jsonb_array_elements(%s::jsonb)"
)
# A page for each cursor: the rows up to the next multiple of `most`, and no more once they hold
# PAGE_BYTES. So readers that began at different cursors soon ask for the same pages.
_PAGES_BY_WINDOW = f"""
    SELECT id, page FROM ({WANTED}) wanted, LATERAL (
        SELECT json_agg(json_build_array({{columns}}) ORDER BY number)::text AS page FROM (
            SELECT *, sum(size) OVER (ORDER BY number ROWS UNBOUNDED PRECEDING) - size AS before FROM (
                SELECT *, {{size}} AS size FROM {{table}} WHERE session_id = wanted.id AND number > cursor
                ORDER BY number LIMIT {{most}} - cursor %% {{most}}
            ) later
        ) measured WHERE before < {{bytes}}
    ) pages WHERE page IS NOT NULL"""
# SQLite reads a value to measure it, so it must walk along the log and stop in time: in strides while
# the rows are small, and otherwise one by one. It gives one row, because each row that is fetched
# makes the thread queue for the interpreter again.
_STEP = "min(last, reached + CASE WHEN size < 1024 * (reached - cursor) THEN 16 ELSE 1 END)"
_PAGES_BY_WALK = f"""
    WITH RECURSIVE walk (id, cursor, last, reached, size) AS (
        SELECT id, before, before - before %% {{most}} + {{most}}, before, 0 FROM (
            SELECT id, (
                SELECT min(number) - 1 FROM {{table}} WHERE session_id = id AND number > cursor
            ) AS before FROM ({WANTED})
        )
        UNION ALL
        SELECT id, cursor, last, {_STEP}, size + (
            SELECT sum({{size}}) FROM {{table}}
            WHERE session_id = id AND number > reached AND number <= {_STEP}
        ) FROM walk WHERE reached < last AND size < {{bytes}}
    )
    SELECT group_concat(json_quote(id) || ':' || (
        SELECT json_group_array(json_array({{columns}})) FROM {{table}}
        WHERE session_id = id AND number > cursor AND number <= reached
    )) FROM (SELECT id, cursor, max(reached) AS reached FROM walk WHERE cursor IS NOT NULL GROUP BY id)"""
_LATER = "FROM {packs} WHERE session_id = wanted.id AND number > cursor"
_FEW_LATER = f"{_LATER} ORDER BY number LIMIT {PACKS_AT_ONCE}"
# Without LATERAL, PostgreSQL reckons with a hundred long logs, and may scan the table.
_FEW_PACKS = (
    f"{{packs}} pack WHERE pack.rowid IN (SELECT rowid {_FEW_LATER})"
    if db.SQLITE
    else f"LATERAL (SELECT * {_FEW_LATER}) pack"
)
_IS_FIRST = f"pack.number = (SELECT min(number) {_LATER})"
# After the first, only small packs come with their data, so that together they are no larger than a page.
_NEXT_PACKS = f"""
    SELECT wanted.id, number, length, uses_fold,
        CASE WHEN length(data) < {PAGE_BYTES // PACKS_AT_ONCE} OR {_IS_FIRST} THEN data END,
        (SELECT answer FROM {sql.table(Session)} WHERE id = wanted.id AND uses_fold AND {_IS_FIRST})
    FROM ({WANTED}) wanted CROSS JOIN {_FEW_PACKS}"""

_decode_page = msgspec.json.Decoder(list[Row]).decode
_decode_pages = msgspec.json.Decoder(dict[UUID, list[Row]]).decode


def wanted(cursors: Mapping[UUID, int]) -> str:
    return msgspec.json.encode([(session_id.hex, cursor) for session_id, cursor in cursors.items()]).decode()


def _trimmed(rows: list[Row]) -> list[Row]:
    """A stride may have ended among large rows."""
    totals = list(accumulate(map(len, map(itemgetter(2), rows))))
    return rows[: bisect_left(totals, PAGE_BYTES) + 1]


class _Stored(NamedTuple):
    session_id: UUID | str
    number: int
    length: int
    uses_fold: bool
    data: bytes | None
    fold: str | None


def _unpacked(found: list[_Stored], cursor: int) -> Unpacked:
    first = found[0]
    usable = takewhile(lambda each: each.data is not None and each.uses_fold == first.uses_fold, found)
    packs = [(range(each.number - each.length + 1, each.number + 1), each.data or b"") for each in usable]
    return Unpacked(packs, first.fold or "", cursor)


class Shelf:
    def __init__(self, rows: type[Model], packs: type[Pack], columns: str, size: str) -> None:
        self.table, self.packs, self.pack_model = sql.table(rows), sql.table(packs), packs
        self.size = size  # SQL for a row's bytes
        pages = _PAGES_BY_WALK if db.SQLITE else _PAGES_BY_WINDOW
        self._pages = partial(pages.format, table=self.table, columns=columns, size=size)
        self._next_packs = _NEXT_PACKS.format(packs=self.packs)

    def loose(self, cursors: Mapping[UUID, int], most: int) -> dict[UUID, list[Row]]:
        """Each session's next rows that are not packed, in one query."""
        found = sql.rows(self._pages(most=most, bytes=PAGE_BYTES), wanted(cursors))
        if db.SQLITE:
            pages = _decode_pages("{" + (found[0][0] or "") + "}")
            return {session_id: _trimmed(rows) for session_id, rows in pages.items()}
        return {session_id: _decode_page(page) for session_id, page in found}

    def packed(self, cursors: Mapping[UUID, int]) -> dict[UUID, Unpacked]:
        """Each session's next pack, and a few that follow it, in one query."""
        found = sorted(map(_Stored._make, sql.rows(self._next_packs, wanted(cursors))), key=itemgetter(0, 1))
        return {
            session_id: _unpacked(list(packs), cursors[session_id])
            for session_id, packs in groupby(found, lambda each: db.as_uuid(each.session_id))
        }

    def pages(self, cursors: Mapping[UUID, int]) -> dict[UUID, list[Row] | Unpacked]:
        """What follows each cursor, wherever it is kept."""
        loose = self.loose(cursors, PAGE_EVENTS)
        missing = {key: at for key, at in cursors.items() if key not in loose or loose[key][0][0] > at + 1}
        return loose | (self.packed(missing) if missing else {})

    def rows(self, session_id: UUID, after: int = 0) -> Iterator[Row]:
        page = None
        while page := following(page) or self.pages({session_id: after}).get(session_id):
            rows = list(page.rows()) if isinstance(page, Unpacked) else page
            yield from rows
            after = rows[-1][0]


EVENTS = Shelf(Event, EventPack, "number, type, data, at, note", sizes.of("data", "note"))
JOURNAL = Shelf(JournalRecord, JournalPack, "number, '', data, 0, ''", sizes.of("data"))
