"""Ready-made statements for what every answer does: the ORM takes longer to build one than to run it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model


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


def stored_values(model: type[Model], values: dict[str, Any]) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return [_field(model, name).get_db_prep_save(value, database) for name, value in values.items()]


def insert(row: Model) -> None:
    values = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    execute(_insert(type(row), tuple(values)), *stored_values(type(row), values))
    row._state.adding = False


def update(model: type[Model], where: dict[str, Any], **changes: Any) -> int:
    statement = _update(model, tuple(where), tuple(changes))
    return execute(statement, *stored_values(model, changes), *stored_values(model, where))


@cache
def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


@cache
def _insert(model: type[Model], columns: Sequence[str]) -> str:
    names = ", ".join(f'"{column}"' for column in columns)
    return f"INSERT INTO {table(model)} ({names}) VALUES ({', '.join('%s' for _ in columns)})"


@cache
def _update(model: type[Model], where: Sequence[str], columns: Sequence[str]) -> str:
    changes = ", ".join(f'"{column}" = %s' for column in columns)
    conditions = " AND ".join(f'"{column}" = %s' for column in where)
    return f"UPDATE {table(model)} SET {changes} WHERE {conditions}"
