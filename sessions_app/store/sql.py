"""Ready-made statements for what every answer does: the ORM takes longer to build one than to run it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

Row = TypeVar("Row", bound=Model)

# A value of this type goes into such a field as it is.
_PLAIN = {"CharField": str, "TextField": str, "BooleanField": bool, "FloatField": float}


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
    database, plain = connections[DEFAULT_DB_ALIAS], _plain_types(model)
    return [
        value
        if value is None or type(value) is plain.get(name)
        else _field(model, name).get_db_prep_save(value, database)
        for name, value in values.items()
    ]


def get(model: type[Row], key_query: str, *params: object) -> Row | None:
    """The row whose primary key this SQL expression gives, or None."""
    query, names, converters = _reading(model, key_query)
    if not (found := rows(query, *params)):
        return None
    values, database = list(found[0]), connections[DEFAULT_DB_ALIAS]
    for index, convert, column in converters:
        values[index] = convert(values[index], column, database)
    return model.from_db(DEFAULT_DB_ALIAS, names, values)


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
def _plain_types(model: type[Model]) -> dict[str, type | None]:
    kinds = {field.attname: type(field).__name__ for field in model._meta.concrete_fields}
    return {name: int if kind.endswith("IntegerField") else _PLAIN.get(kind) for name, kind in kinds.items()}


@cache
def _reading(model: type[Model], key_query: str) -> tuple[str, list[str], list[tuple[int, Any, Any]]]:
    database, fields = connections[DEFAULT_DB_ALIAS], model._meta.concrete_fields
    names = [field.attname for field in fields]
    wanted: Any = QuerySet(model).filter(pk=RawSQL(key_query, [])).order_by().values_list(*names)
    columns: list[Any] = [field.get_col(table(field.model)) for field in fields]
    converters = [
        (index, convert, column)
        for index, column in enumerate(columns)
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]
    return wanted.query.sql_with_params()[0], names, converters


@cache
def _insert(model: type[Model], columns: Sequence[str]) -> str:
    names = ", ".join(f'"{column}"' for column in columns)
    return f"INSERT INTO {table(model)} ({names}) VALUES ({', '.join('%s' for _ in columns)})"


@cache
def _update(model: type[Model], where: Sequence[str], columns: Sequence[str]) -> str:
    changes = ", ".join(f'"{column}" = %s' for column in columns)
    conditions = " AND ".join(f'"{column}" = %s' for column in where)
    return f"UPDATE {table(model)} SET {changes} WHERE {conditions}"
