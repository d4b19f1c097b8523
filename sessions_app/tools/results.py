"""Any Python value as JSON. The tool has run by now, so what cannot be read is marked and nothing raises."""

import dataclasses
import datetime
import enum
import logging
import math
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.query import RawQuerySet
lazy from pydantic import TypeAdapter  # slow to import, and many sites have no tools
lazy from pydantic_core import to_jsonable_python

from ..protocol.text import clean

logger = logging.getLogger(__name__)

MOST_DEPTH = 64
MOST_BITS = 1000  # JSON readers refuse much longer numbers, or take them for infinite
HELD_IN_MEMORY = (list, tuple, set, frozenset)
COLLECTIONS = (Sequence, Set, ValuesView, Iterator, QuerySet, RawQuerySet)
SCALARS = (datetime.date, datetime.time, datetime.timedelta, Decimal, UUID)


class WouldBlock(Exception):
    """Reading the value may run a query or the host's code. Nothing of it has been used up."""


class Encoder:
    """Stops reading once it has about `most_bytes`, so that an endless generator ends."""

    def __init__(self, most_bytes: int, may_block: bool) -> None:
        self._room = most_bytes
        self._may_block = may_block
        self._path: list[int] = []  # the values that hold the current one
        self._logged = False
        self.left_out = False

    @property
    def overdrawn(self) -> bool:
        return self._room < 0

    def plain(self, value: Any) -> Any:
        if id(value) in self._path:
            plain: Any = "[circular]"
        elif len(self._path) > MOST_DEPTH:
            plain = "[nested too deeply]"
        else:
            self._path.append(id(value))
            try:
                plain = self._converted(value)
            except WouldBlock:
                raise
            except Exception as error:
                plain = self._unreadable(value, error)
            self._path.pop()
        self._room -= 1 + (len(plain) if isinstance(plain, str) else 1)
        return plain

    def _converted(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.plain(value.value)
        match value:
            case None | bool():
                return value
            case str():
                return clean(str.__str__(value))
            case int():
                return int(value) if value.bit_length() <= MOST_BITS else str(Decimal(value))
            case float():
                return float(value) if math.isfinite(value) else str(Decimal(value))
            case bytes() | bytearray() | memoryview():
                return _text_in(bytes(value))
            case dict():
                return self._object(value.items())
        return self._array(value) if isinstance(value, HELD_IN_MEMORY) else self._other(value)

    def _other(self, value: Any) -> Any:
        if isinstance(value, SCALARS):
            return to_jsonable_python(value)
        is_pydantic = hasattr(type(value), "__pydantic_serializer__")
        if dataclasses.is_dataclass(type(value)) and not is_pydantic:
            return self._object((each.name, getattr(value, each.name)) for each in dataclasses.fields(value))
        if not self._may_block:
            raise WouldBlock
        if is_pydantic:  # its own rules may hide or rename fields
            try:
                return self.plain(to_jsonable_python(value))
            except Exception:
                return self.plain(TypeAdapter(type(value)).dump_python(value, by_alias=True))
        if isinstance(value, Mapping):
            return self._object(value.items())
        if isinstance(value, COLLECTIONS):
            return self._array(value)
        return clean(str(value))

    def _array(self, items: Iterable[Any]) -> list[Any]:
        array: list[Any] = []
        try:
            for item in self._while_room(items):
                array.append(self.plain(item))
        except WouldBlock:
            raise
        except Exception as error:
            array.append(self._unreadable(items, error))
        return array

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in self._while_room(pairs):
            name = _name_of(self.plain(key))
            if name in members:  # such as 1 and "1"
                name = f"{name} ({len(members) + 1})"
            members[name] = self.plain(item)
        return members

    def _while_room(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if self._room < 0:
                self.left_out = True
                return
            yield item

    def _unreadable(self, value: Any, error: Exception) -> str:
        mark = _mark(value, error)
        if not self._logged:
            self._logged = True
            logger.warning("Part of a tool's result was left out: %s", mark)
        return mark


async def drained(items: AsyncIterator[Any], most_items: int) -> list[Any]:
    found = []
    try:
        async for item in items:
            found.append(item)
            if len(found) >= most_items:
                break
    except Exception as error:
        found.append(_mark(items, error))
    return found


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception as fault:
        return _mark(error, fault)


def _mark(value: Any, error: Exception) -> str:
    """Without the error's message, which may hold a query or a key."""
    return f"[{type(value).__name__} could not be read: {type(error).__name__}]"


def _text_in(data: bytes) -> str:
    try:
        return clean(data.decode())
    except UnicodeDecodeError:
        return f"[{len(data):,} bytes of binary data]"


def _name_of(key: Any) -> str:
    if isinstance(key, list):
        return ",".join(map(_name_of, key))
    return str(key).lower() if isinstance(key, bool) else str(key)
