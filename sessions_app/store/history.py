"""The earlier turns of a session's branch, read from the newest back and only as far as they are wanted."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Case, F, QuerySet, When

from ..conf import MIB
from ..errors import NotFound
from ..models import Session
from ..protocol.answer import Answer, decode_answer
from ..protocol.events import Note
from ..protocol.request import Request
from ..protocol.transcript import Turn, error_code_of, turn_of
from . import files
from .branches import Tree
from .prepared import each_of, first, prepared
from .sizes import bytes_in

MOST_BYTES = 4 * MIB  # of history for one request: about a million tokens
PAGE = 32
LARGE_BYTES = MIB // 16  # a larger turn is read by itself
# A request may hold a large context, so it is read only where it has files.
IF_WITH_FILES = Case(When(request__startswith='{"parts"', then=F("request")))
TURNED_AWAY = ("context_length", "content_filter", "model_refused")


class _Row(NamedTuple):
    id: UUID
    model: str
    answer: str
    notes: str
    request: str | None
    prompt: str | None = None


class Stored:
    """An ended session. A large one's prompt is read only if it is used, so use it on this thread."""

    def __init__(self, row: _Row, position: int, size: int) -> None:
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
        row = self._row
        prompt = Session.objects.only("prompt").get(id=row.id).prompt if row.prompt is None else row.prompt
        notes = msgspec.json.decode(row.notes or "{}", type=dict[int, Note])
        attached = Request.from_columns("", row.request).files if row.request else ()
        return turn_of(prompt, self.answer, notes, row.model, files.openable(attached), earlier=True)


def newest_first(session: Session) -> Iterator[Stored]:
    """The sessions before this one in its branch, except those taken back while they were queued."""
    if not session.parent_id:
        return
    try:
        branch = Tree(session.conversation_id).ending_at(session.parent_id, session.number)
    except NotFound:  # deleted just now
        return
    for end in range(len(branch), 0, -PAGE):
        positions = {branch[n].id: n for n in range(max(0, end - PAGE), end)}
        yield from _page(positions)


def _page(positions: dict[UUID, int]) -> Iterator[Stored]:
    sizes = {key: sum(filter(None, widths)) for key, *widths in _widths(ids=list(positions))}
    small = {
        row[0]: row for row in _columns("prompt", ids=[key for key in sizes if sizes[key] <= LARGE_BYTES])
    }
    for key in sorted(sizes, key=positions.__getitem__, reverse=True):
        if row := small.pop(key, None) or first(_columns(ids=[key])):
            yield Stored(_Row(*row), positions[key], sizes[key])


@prepared
def _widths(*, ids: list[UUID]) -> QuerySet[Session, tuple[Any, ...]]:
    rows = Session.objects.filter(id__in=each_of(ids), taken_back=False)
    return rows.values_list("id", *map(bytes_in, ("prompt", "answer", "notes")), bytes_in(IF_WITH_FILES))


@prepared
def _columns(*more: str, ids: list[UUID]) -> QuerySet[Session, tuple[Any, ...]]:
    rows = Session.objects.filter(id__in=each_of(ids))
    return rows.values_list("id", "model", "answer", "notes", IF_WITH_FILES, *more)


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
