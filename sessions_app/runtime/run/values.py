"""Between Python values and the JSON that a run stores: steps' results, questions, and checked output."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Model, QuerySet
lazy import pydantic  # slow to import, and many sites check nothing
lazy from pydantic_core import PydanticSerializationError, to_json

from ...protocol.schemas import misfit
from ...protocol.text import clean_json
from ...tools.arguments import MOST_DEPTH, nested_too_deeply
from ...tools.loose_json import read_json

MISTAKES_TOLD = 10
FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)


class Misfit(ValueError):
    """A value does not fit its type. The message lists the mistakes."""


def as_json(value: Any) -> Any:
    """The value as a replay will get it, so that the first run gets the same. Raises `TypeError`."""
    try:
        plain = json.loads(to_json(clean_json(value), fallback=_simpler, inf_nan_mode="null"))
    except (PydanticSerializationError, ValueError, RecursionError) as error:
        raise TypeError(f"This cannot be stored as JSON: {error}") from None
    if nested_too_deeply(plain):
        raise TypeError(f"This cannot be stored: it is nested more than {MOST_DEPTH} levels deep.")
    return clean_json(plain)


def _simpler(value: Any) -> Any:
    if isinstance(value, Model):
        raise TypeError(f"a {type(value).__name__} is a model instance; use its fields or its primary key")
    return list(value) if isinstance(value, QuerySet) else DjangoJSONEncoder().default(value)


class Shape:
    """A type, or a JSON schema as a dict, that a value must fit."""

    def __init__(self, kind: Any) -> None:
        self._adapter = None if isinstance(kind, dict) else _adapter(kind)
        self.schema: dict[str, Any] = self._adapter.json_schema() if self._adapter else kind

    def fit(self, value: Any) -> Any:
        """An instance of the type, from JSON or from another instance."""
        if not self._adapter:
            if mistake := misfit(value, self.schema):
                raise Misfit(mistake)
            return value
        try:
            return self._adapter.validate_json(json.dumps(as_json(value)))
        except pydantic.ValidationError as error:
            lines = (
                f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()
            )
            raise Misfit("\n".join(islice(lines, MISTAKES_TOLD))) from None

    def read(self, text: str) -> Any:
        """An instance from a model's reply, which may wrap its JSON in a fence or a sentence."""
        first: Misfit | None = None
        for value in _readings(text):
            try:
                return self.fit(value)
            except TypeError as error:
                first = first or Misfit(str(error))
            except Misfit as error:
                first = first or error
        raise first or Misfit("The reply is empty.")


def _readings(text: str) -> Iterator[Any]:
    inside = text[text.find("{") : text.rfind("}") + 1]
    for candidate in (text, *FENCED.findall(text)[:1], inside):
        try:
            if candidate.strip():
                yield read_json(candidate)
        except ValueError, RecursionError:
            continue
    if text.strip():
        yield text.strip()  # such as one word of a `Literal`, without its quotes


def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    try:
        return _cached_adapter(kind)
    except TypeError:  # its annotations cannot be hashed
        return _cached_adapter.__wrapped__(kind)


@lru_cache(256)
def _cached_adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
