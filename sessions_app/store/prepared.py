"""Querysets that are compiled once, for what every answer reads. See also sql.py."""

from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Func, QuerySet

from ..models import Session
from . import sql


def prepared[**Arguments, Row](
    build: Callable[Arguments, QuerySet[Any, Row]],
) -> Callable[Arguments, list[Row]]:
    """Turn a function that builds a queryset into one that returns its rows.

    Keyword arguments are the query's values: `build` gets stand-ins for them, which it may only compare
    columns with. Positional ones choose the query's form, and it is compiled once for each.
    """

    @cache
    def compiled(form: tuple[Any, ...], names: tuple[str, ...]) -> _Compiled:
        stand_ins: Any = {name: _Value(name) for name in names}
        return _Compiled(build(*form, **stand_ins))

    @wraps(build)
    def run(*form: Arguments.args, **values: Arguments.kwargs) -> list[Row]:
        return compiled(form, tuple(values)).rows(values)

    return run


def first[Row](rows: list[Row]) -> Row | None:
    return rows[0] if rows else None


def each_of(ids: Iterable[Any]) -> Func:
    """For `__in`, with a value that is a list of UUIDs."""
    items = "value FROM json_each({})" if sql.SQLITE else "json_array_elements_text({})::uuid"
    return Func(ids, template=f"SELECT {items.format('%(expressions)s')}")


def owner_key(owner_id: object) -> Any:
    """A user's primary key as a value. The project's own field may store it in any form."""
    return sql.stored_values(Session, {"owner_id": owner_id})[0]


class _Value(Expression):
    output_field: Any = Field()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]


class _Compiled:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self._query, self._params = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        self._converters = [
            (index, convert, column)
            for index, (converters, column) in compiler.get_converters(columns).items()
            for convert in converters
        ]
        # Without `values_list`, the rows are instances.
        self._model = queryset.model if queryset.query.default_cols else None
        self._fields = [column.target.attname for column in columns] if self._model else []

    def rows(self, values: dict[str, Any]) -> list[Any]:
        params = [_stored(values[each.name]) if isinstance(each, _Value) else each for each in self._params]
        rows, database = list(map(list, sql.rows(self._query, *params))), connections[DEFAULT_DB_ALIAS]
        for index, convert, column in self._converters:
            for row in rows:
                row[index] = convert(row[index], column, database)
        if self._model:
            return [self._model.from_db(DEFAULT_DB_ALIAS, self._fields, row) for row in rows]
        return list(map(tuple, rows))


def _stored(value: object) -> object:
    if isinstance(value, list):
        return msgspec.json.encode([each.hex for each in value]).decode()
    return sql.stored(value)
