"""The earlier turns of a session's branch, read from the newest back and only as far as they are wanted."""

from collections.abc import Iterator
from functools import cached_property
from uuid import UUID

import msgspec
from django.db.models import Case, F, Func, IntegerField, When

from ..conf import MIB
from ..errors import NotFound
from ..models import Conversation, Session
from ..protocol.answer import Answer, decode_answer
from ..protocol.events import Note
from ..protocol.request import Request
from ..protocol.transcript import Turn, error_code_of, turn_of
from . import db, files
from .branches import Tree

MOST_BYTES = 4 * MIB  # of history for one request: about a million tokens
PAGE = 32
LARGE_BYTES = MIB // 16  # a larger turn is read by itself
WIDE = ("prompt", "answer", "notes")
# A request may hold a large context, so it is read only where it has files.
IF_WITH_FILES = Case(When(request__startswith='{"parts"', then=F("request")))
TURNED_AWAY = ("context_length", "content_filter", "model_refused")


class Stored:
    """An ended session. A large one's columns are read when they are first used, so use it on this thread."""

    def __init__(self, row: Session, position: int, size: int) -> None:
        self._row = row
        self.position = position  # in its branch, from 0
        self.size = size  # in bytes, as stored

    @cached_property
    def answer(self) -> Answer:
        return decode_answer(self._row.answer) if self._row.answer else Answer()

    @property
    def error_code(self) -> str:
        return error_code_of(self.answer)

    @property
    def was_turned_away(self) -> bool:
        """No model has seen its prompt, which may be huge, and none will be told of it."""
        return self.error_code in TURNED_AWAY and not self.answer.parts

    def turn(self) -> Turn:
        notes = msgspec.json.decode(self._row.notes or "{}", type=dict[int, Note])
        attached = (
            Request.from_columns("", request).files if (request := vars(self._row)["with_files"]) else ()
        )
        row = self._row
        return turn_of(row.prompt, self.answer, notes, row.model, files.openable(attached), earlier=True)


def newest_first(session: Session) -> Iterator[Stored]:
    """The sessions before this one in its branch, except those taken back while they were queued."""
    if not session.parent_id:
        return
    try:
        branch = Tree(Conversation(id=session.conversation_id)).ending_at(session.parent_id, session.number)
    except NotFound:  # deleted just now
        return
    for end in range(len(branch), 0, -PAGE):
        positions = {branch[n].id: n for n in range(max(0, end - PAGE), end)}
        yield from _page(positions)


def _page(positions: dict[UUID, int]) -> Iterator[Stored]:
    rows = Session.objects.filter(id__in=positions, taken_back=False).annotate(with_files=IF_WITH_FILES)
    measured = rows.values_list("id", *map(_bytes, (*WIDE, "with_files")))
    sizes = {key: sum(filter(None, widths)) for key, *widths in measured}
    found = rows.only("model", *WIDE).in_bulk([key for key in sizes if sizes[key] <= LARGE_BYTES])
    for key in sorted(sizes, key=positions.__getitem__, reverse=True):
        if row := found.pop(key, None) or rows.only("model", "answer", "notes").filter(id=key).first():
            yield Stored(row, positions[key], sizes[key])


def _bytes(column: str) -> Func:
    template = "length(CAST(%(expressions)s AS BLOB))" if db.SQLITE else "octet_length(%(expressions)s)"
    return Func(column, template=template, output_field=IntegerField())


def history(session: Session) -> list[Turn]:
    """The newest earlier turns, within `MOST_BYTES` but at least one, oldest first."""
    turns, size = list[Turn](), 0
    for stored in newest_first(session):
        if stored.was_turned_away:
            continue
        size += stored.size
        if turns and size > MOST_BYTES:
            break
        turns.append(stored.turn())
    return turns[::-1]
