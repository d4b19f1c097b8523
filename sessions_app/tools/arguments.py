"""From the text that a model wrote to arguments that can be stored, shown and passed on."""

import json
import math
from collections.abc import Iterable
from itertools import islice
from typing import Any

from ..protocol.text import byte_length, clean_json
from .definition import ToolError

MOST_BYTES = 2**20
MOST_DEPTH = 32
MOST_DIGITS = 300  # JavaScript reads a longer number as infinite
FAULTS_TOLD = 10
FAULT_LENGTH = 300


def parse_arguments(text: str) -> dict[str, Any]:
    if byte_length(text) > MOST_BYTES:
        raise ToolError(f"Not run: the arguments are larger than the limit of {MOST_BYTES:,} bytes.")
    too_deep = ToolError(f"Not run: the arguments are nested more than {MOST_DEPTH} levels deep.")
    try:
        # Not strict: models often leave a line break unescaped in a string.
        parsed = json.loads(
            text.strip() or "{}", strict=False, parse_int=_whole, parse_float=_finite, parse_constant=_finite
        )
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ToolError(f"Not run: the arguments are not valid JSON ({error}). Call it again.") from None
    if parsed is None:
        return {}
    if not isinstance(parsed, dict):
        raise ToolError("Not run: the arguments must be one JSON object. Call it again.")
    if nested_too_deeply(parsed):
        raise too_deep
    cleaned: dict[str, Any] = clean_json(parsed)
    return cleaned


def wrong_arguments(faults: Iterable[tuple[Iterable[str | int], str]]) -> ToolError:
    """Each fault is the path to a value, and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {what}"[:FAULT_LENGTH] for path, what in faults)
    return ToolError("\n".join(["Not run: the arguments are wrong.", *islice(lines, FAULTS_TOLD)]))


def _whole(text: str) -> int:
    if len(text) > MOST_DIGITS:
        raise ValueError(f"a number has more than {MOST_DIGITS} digits")
    return int(text)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def nested_too_deeply(value: Any, levels: int = MOST_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nested_too_deeply(item, levels - 1) for item in items)
