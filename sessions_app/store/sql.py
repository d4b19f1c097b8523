"""Ready-made statements for what every answer does: the ORM takes longer to build one than to run it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models import Model

SQLITE = connection.vendor == "sqlite"

# A field of exactly this class needs no more than `stored` for a value of this type.
_PLAIN: dict[type, type] = {
    **dict.fromkeys([models.CharField, models.TextField], str),
    **dict.fromkeys([models.AutoField, models.BigAutoField, models.PositiveSmallIntegerField], int),
    **dict.fromkeys([models.PositiveIntegerField, models.PositiveBigIntegerField], int),
    models.BooleanField: bool,
    models.FloatField: float,
    models.UUIDField: UUID,
    models.DateTimeField: datetime,
}


def table(model: type[Model]) -> str:
    return model._meta.db_table


def rows(query: str, *params: object) -> list[tuple[Any, ...]]:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(query, params)  # type: ignore[arg-type]
        return list(cursor.fetchall())


def execute(statement: str, *params: object) -> int:
    """Return the number of rows changed."""
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(statement, params)  # type: ignore[arg-type]
        changed: int = cursor.rowcount
        return changed


def stored(value: object) -> object:
    """As the driver takes it."""
    if SQLITE and isinstance(value, UUID):
        return value.hex
    if SQLITE and isinstance(value, datetime):
        return connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value(value)
    return value


def stored_values(model: type[Model], values: dict[str, Any]) -> list[Any]:
    plain = _plain_types(model)
    return [
        stored(value)
        if value is None or type(value) is plain[name]
        else _field(model, name).get_db_prep_save(value, connections[DEFAULT_DB_ALIAS])
        for name, value in values.items()
    ]


def insert(row: Model) -> None:
    values = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    execute(_insert(type(row), tuple(values)), *stored_values(type(row), values))
    row._state.adding = False


def update(model: type[Model], where: dict[str, Any], **changes: Any) -> int:
    statement = _update(model, tuple(where), tuple(changes))
    return execute(statement, *stored_values(model, changes), *stored_values(model, where))


def delete(model: type[Model], ids: Collection[UUID]) -> None:
    """It sends no signals, and does not cascade."""
    if ids:
        execute(f"DELETE FROM {table(model)} WHERE id IN ({', '.join(['%s'] * len(ids))})", *map(stored, ids))


def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


@cache
def _plain_types(model: type[Model]) -> dict[str, type | None]:
    fields = model._meta.concrete_fields
    return {field.attname: _PLAIN.get(type(getattr(field, "target_field", field))) for field in fields}


@cache
def _insert(model: type[Model], columns: Sequence[str]) -> str:
    names = ", ".join(f'"{column}"' for column in columns)
    return f"INSERT INTO {table(model)} ({names}) VALUES ({', '.join('%s' for _ in columns)})"


@cache
def _update(model: type[Model], where: Sequence[str], columns: Sequence[str]) -> str:
    changes = ", ".join(f'"{column}" = %s' for column in columns)
    conditions = " AND ".join(f'"{column}" = %s' for column in where)
    return f"UPDATE {table(model)} SET {changes} WHERE {conditions}"
