"""Measuring rows in the database, so that reads and deletes are bounded in bytes and not only in rows."""

from collections.abc import Iterator, Sequence
from uuid import UUID

from django.db.models import BigIntegerField, Expression, Func, IntegerField
from django.db.models.expressions import RawSQL

from ..models import Session
from . import db

MEASURED_AT_ONCE = 20  # SQLite reads a value to measure it, and a session may have many megabytes
_WIDE_COLUMNS = ("prompt", "text", "answer", "notes", "request")


def of(*columns: str) -> str:
    """SQL for the bytes that these text columns hold together."""
    each = "length(CAST({} AS BLOB))" if db.SQLITE else "octet_length({})"
    return " + ".join(map(each.format, columns))


def session_batches(session_ids: Sequence[UUID], most_bytes: int) -> Iterator[list[UUID]]:
    """The ids in their order, in batches whose rows hold at most `most_bytes`, or of one larger row."""
    size = RawSQL(of(*_WIDE_COLUMNS), (), BigIntegerField())
    batch: list[UUID] = []
    total = 0
    for start in range(0, len(session_ids), MEASURED_AT_ONCE):
        some = session_ids[start : start + MEASURED_AT_ONCE]
        measured = dict(Session.objects.filter(id__in=some).values_list("id", size))
        for session_id in some:
            weight = measured.get(session_id, 0)
            if batch and total + weight > most_bytes:
                yield batch
                batch, total = [], 0
            batch.append(session_id)
            total += weight
    if batch:
        yield batch


def bytes_in(text: str | Expression) -> Func:
    """For the ORM: the bytes of a column or an expression."""
    return Func(text, template=of("%(expressions)s"), output_field=IntegerField())
