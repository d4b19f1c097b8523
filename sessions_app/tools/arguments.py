"""From the text that a model wrote to arguments that can be stored, shown and passed on."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from ..protocol.text import byte_length, clean_json
from .definition import ToolError
from .loose_json import read_json
from .wrapping import Wrapping

MOST_BYTES = 2**20
MOST_DEPTH = 32
FAULTS_TOLD = 10
FAULT_LENGTH = 300
TOO_DEEP = f"Not run: the arguments are nested more than {MOST_DEPTH} levels deep."


def parse_arguments(text: str) -> dict[str, Any]:
    if byte_length(text) > MOST_BYTES:
        raise ToolError(f"Not run: the arguments are larger than the limit of {MOST_BYTES:,} bytes.")
    try:
        parsed = read_json(text)
    except RecursionError:
        raise ToolError(TOO_DEEP) from None
    except ValueError as error:
        raise ToolError(f"Not run: the arguments are not valid JSON ({error}). Call it again.") from None
    match parsed:
        case None | []:
            return {}
        case [dict() as arguments] | (dict() as arguments):
            return _storable(arguments)
    raise ToolError("Not run: the arguments must be one JSON object. Call it again.")


def as_meant(arguments: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """The arguments without the wrong wrapping that models give them, going by the tool's JSON schema.

    The result is what the log shows and what the tool gets, so an approval is for exactly what runs.
    """
    return _storable(Wrapping(parameters).removed_from(arguments))


def _storable(arguments: dict[str, Any]) -> dict[str, Any]:
    if nested_too_deeply(arguments):
        raise ToolError(TOO_DEEP)
    cleaned: dict[str, Any] = clean_json(arguments)
    return cleaned


def wrong_arguments(faults: Iterable[tuple[Iterable[str | int], str]]) -> ToolError:
    """Each fault is the path to a value, and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {what}"[:FAULT_LENGTH] for path, what in faults)
    return ToolError("\n".join(["Not run: the arguments are wrong.", *islice(lines, FAULTS_TOLD)]))


def nested_too_deeply(value: Any, levels: int = MOST_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nested_too_deeply(item, levels - 1) for item in items)
