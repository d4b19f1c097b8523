"""Checking a value against a JSON schema."""

from typing import Any

lazy import jsonschema  # slow to import, and many sites ask no questions
lazy from referencing import Registry

MESSAGE_LENGTH = 300


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """What is wrong with the value, if anything."""
    kind = jsonschema.Draft202012Validator
    # With an empty registry, a `$ref` is never fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    if not (fault := jsonschema.exceptions.best_match(validator.iter_errors(value))):
        return None
    # The message begins with the value, which may be long.
    return f"{'.'.join(map(str, fault.absolute_path)) or 'value'}: {fault.message[-MESSAGE_LENGTH:]}"
