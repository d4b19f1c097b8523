"""JSON schemas as strict servers take them. Arguments are still checked against the tool's own."""

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

CHOICES = ("anyOf", "oneOf", "allOf")
NAMED = ("properties", "$defs", "definitions")
NOT_AT_THE_TOP = (*CHOICES, "not", "enum", "const", "$schema", "$id")
DEEPEST = 24
MOST_NODES = 2000  # references that are written out can multiply


def repaired(schema: Schema) -> Schema:
    """With what OpenAI and Anthropic demand beyond the standard: a plain object, and `items` in arrays."""
    top = _repaired({**_target(schema, schema.get("$ref")), **schema}, 0)
    properties = top.get("properties", {})
    for choice in (choice for keyword in CHOICES for choice in top.get(keyword, ())):
        properties = {**_target(top, choice.get("$ref")), **choice}.get("properties", {}) | properties
    kept = {keyword: value for keyword, value in top.items() if keyword not in (*NOT_AT_THE_TOP, "$ref")}
    return kept | {"type": "object", "properties": properties}


def _repaired(node: Any, depth: int) -> Schema:
    if not isinstance(node, dict) or depth > DEEPEST:
        return {}
    schema: Schema = {}
    for keyword, value in node.items():
        if keyword in NAMED:
            named = value if isinstance(value, dict) else {}
            schema[keyword] = {name: _repaired(each, depth + 1) for name, each in named.items()}
        elif keyword in (*CHOICES, "prefixItems"):
            if isinstance(value, list) and value:
                schema[keyword] = [_repaired(each, depth + 1) for each in value]
        elif keyword == "items":
            schema[keyword] = _repaired({"anyOf": value} if isinstance(value, list) else value, depth + 1)
        elif keyword == "additionalProperties" and isinstance(value, dict):
            schema[keyword] = _repaired(value, depth + 1)
        elif keyword == "required":
            if isinstance(value, list):
                schema[keyword] = value
        elif value is not None or keyword in ("default", "const"):
            schema[keyword] = value
    if "array" in _types(schema):
        schema.setdefault("items", {})
    return schema


def plain(schema: Schema) -> Schema:
    """In the few keywords that every server knows, for one that refused more. Takes a repaired schema."""
    nodes_left = MOST_NODES

    def simplified(node: Schema, followed: tuple[str, ...], depth: int) -> Schema:
        nonlocal nodes_left
        nodes_left -= 1
        while True:
            choices = [each for word in CHOICES for each in node.get(word, ()) if _types(each) != ["null"]]
            reference = node.get("$ref")
            rest = {word: value for word, value in node.items() if word not in (*CHOICES, "$ref")}
            if isinstance(reference, str) and reference not in followed:
                node, followed = _repaired(_target(schema, reference), 0) | rest, (*followed, reference)
            elif choices:
                node = choices[0] | rest
            else:
                break
        values = [node["const"]] if "const" in node else node.get("enum")
        implied = "object" if "properties" in node or "$ref" in node else "string"
        kind = next((each for each in _types(node) if each != "null"), implied)
        result: Schema = {"type": kind}
        if isinstance(node.get("description"), str):
            result["description"] = node["description"]
        if (
            kind == "string"
            and isinstance(values, list)
            and (words := [v for v in values if v and isinstance(v, str)])
        ):
            result["enum"] = words
        deeper = nodes_left > 0 and depth < DEEPEST
        if kind == "array":
            items = simplified(node.get("items", {}), followed, depth + 1) if deeper else {"type": "string"}
            result["items"] = items
        elif kind == "object":
            inner = node.get("properties", {}) if deeper else {}
            result["properties"] = {
                name: simplified(each, followed, depth + 1) for name, each in inner.items()
            }
            if required := [name for name in inner if name in node.get("required", ())]:
                result["required"] = required
        return result

    return simplified(schema, (), 0)


def _types(schema: Schema) -> list[str]:
    named = schema.get("type")
    return [each for each in (named if isinstance(named, list) else [named]) if isinstance(each, str)]


def _target(root: Schema, reference: Any) -> Schema:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return {}
    node: Any = root
    for name in unquote(reference).split("/")[1:]:
        node = node.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
