"""Undoing the wrong wrapping of arguments. A value of a type that the schema allows is never changed."""

import re
from typing import Any

from .loose_json import read_json

Schema = dict[str, Any]

# What models put the arguments in, and what they copy from the API's own format beside that.
ENVELOPES = {"arguments", "parameters", "properties", "args", "params", "kwargs", "input", "function"}
LABELS = {"name", "type", "id"}
MOST_DEPTH = 32
TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},  # whether 2.0 is whole is for the tool's check to say
    type(None): {"null"},
}
# Anything else may be several items, or a list that was cut off.
ONE_ITEM = re.compile(r"[^,;，、\n\[\]{}]+")


class Wrapping:
    """The schema may be any MCP server's, so no part of it is trusted to have the right shape."""

    def __init__(self, parameters: Schema) -> None:
        self._root = parameters

    def removed_from(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for _ in range(MOST_DEPTH):
            if (inner := self._in_envelope(arguments)) is None:
                break
            arguments = inner
        meant = self._meant(arguments, [self._root], MOST_DEPTH)
        return meant if isinstance(meant, dict) else arguments

    def _in_envelope(self, arguments: dict[str, Any]) -> dict[str, Any] | None:
        if ENVELOPES.isdisjoint(arguments):
            return None
        forms = self._forms([self._root])
        known = {name for form in forms for name in _part(form, "properties", dict)}
        match list(arguments.keys() - LABELS):
            case [envelope] if envelope in ENVELOPES - known:
                inner = _decoded(arguments[envelope])
            case _:
                return None
        if not isinstance(inner, dict) or (arguments.keys() & known) - inner.keys():
            return None
        takes_any_name = any(form.get("additionalProperties", not known) is not False for form in forms)
        return None if inner and takes_any_name else inner

    def _meant(self, value: Any, schemas: list[Any], levels: int) -> Any:
        if not levels or not (forms := self._forms(schemas)):
            return value
        if not (fitting := _fitting(value, forms)):
            value = _rewrapped(value, forms)
            fitting = _fitting(value, forms)
        if isinstance(value, list):
            return [
                self._meant(item, [_item_schema(form, index) for form in fitting], levels - 1)
                for index, item in enumerate(value)
            ]
        if not isinstance(value, dict):
            return value
        meant = {}
        for name, item in value.items():
            declared = [_property_schema(form, name) for form in fitting]
            meant[name] = self._meant(item, declared, levels - 1)
            # A null for an optional argument that cannot be null means "not given".
            refused = item is None and fitting and not _fitting(None, self._forms(declared))
            if refused and not any(name in _part(form, "required", list) for form in fitting):
                del meant[name]
        return meant

    def _forms(self, schemas: list[Any]) -> list[Schema]:
        """The alternatives that these schemas offer, with references followed and unions opened."""
        forms: list[Schema] = []
        waiting, seen = list(schemas), set()
        while waiting:
            schema = waiting.pop()
            if id(schema) in seen or schema is False:
                continue
            seen.add(id(schema))
            if not isinstance(schema, dict):
                forms.append({})
                continue
            inner = [each for key in ("anyOf", "oneOf", "allOf") for each in _part(schema, key, list)]
            if reference := _part(schema, "$ref", str):
                inner.append(self._target(reference))
            if "type" in schema or "properties" in schema or not inner:
                forms.append(schema)
            else:
                waiting += inner
        return forms

    def _target(self, reference: str) -> Any:
        start, *path = reference.split("/")
        target: Any = self._root if start == "#" else None
        for name in path:
            target = target.get(name) if isinstance(target, dict) else None
        return target


def _rewrapped(value: Any, forms: list[Schema]) -> Any:
    decoded = _decoded(value)
    if _fitting(decoded, forms):
        return decoded
    is_one_item = ONE_ITEM.fullmatch(decoded) if isinstance(decoded, str) else decoded is not None
    if is_one_item and _fitting([], forms):
        return [decoded if isinstance(decoded, dict | str) else value]
    return value


def _decoded(value: Any) -> Any:
    try:
        return read_json(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        return value


def _fitting(value: Any, forms: list[Schema]) -> list[Schema]:
    """The forms that allow a value of this type."""
    return [form for form in forms if not (allowed := _types(form)) or allowed & TYPES[type(value)]]


def _types(form: Schema) -> set[str]:
    named = _part(form, "type", list) or [form.get("type")]
    listed = {name for option in _part(form, "enum", list) for name in TYPES[type(option)]}
    return {name for name in named if isinstance(name, str)} | listed | _nullable(form)


def _nullable(form: Schema) -> set[str]:
    """OpenAPI's way to allow a null."""
    return {"null"} if form.get("nullable") and "type" in form else set()


def _item_schema(form: Schema, index: int) -> Any:
    by_position = _part(form, "prefixItems", list)
    return by_position[index] if index < len(by_position) else form.get("items")


def _property_schema(form: Schema, name: str) -> Any:
    others = None if "patternProperties" in form else form.get("additionalProperties")
    return _part(form, "properties", dict).get(name, others)


def _part(schema: Schema, key: str, kind: type) -> Any:
    return part if isinstance(part := schema.get(key), kind) else kind()
