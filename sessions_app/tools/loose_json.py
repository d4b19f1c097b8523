"""JSON as models write it. Wrapping and spelling are forgiven, but what was cut off is never completed."""

import contextlib
import json
import math
import re
from typing import Any

MOST_DIGITS = 300  # JavaScript reads a longer number as infinite
MOST_ENCODINGS = 3

# A code fence, or a chat template's tag such as <tool_call> or <|call|>.
TAG = r"</?[\w|｜▁]{1,40}>"
OPENING = re.compile(rf"(?:[\s\ufeff]|`+(?:json5?|javascript|python)?|{TAG})*+", re.IGNORECASE)
CLOSING = re.compile(rf"(?:[\s`}}\];]|{TAG})*+")
# Whole strings are matched too, so that nothing inside one is taken for a word or a comma.
SPELLING = re.compile(
    r""" "(?:[^"\\]|\\.)*+"? | '(?P<quoted>(?:[^'\\]|\\.)*+)(?P<closed>'?)
    | \b(?P<key>[^\W\d]\w*+)(?=\s*+:) | \b(?:True|False|None)\b | ,(?=\s*+[}\]]) """,
    re.VERBOSE | re.DOTALL,
)
RESPELLED = {"True": "true", "False": "false", "None": "null", ",": ""}
REQUOTED = {"\\'": "'", '"': '\\"'}


def read_json(text: str) -> Any:
    """The one value in the text, or None if it is blank. Raises `ValueError` or `RecursionError`."""
    value = _read(text)
    for _ in range(MOST_ENCODINGS):
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = _read(value)
    return value


def _read(text: str) -> Any:
    try:
        return _only_value(text)
    except ValueError:
        with contextlib.suppress(ValueError):
            return _only_value(SPELLING.sub(_respelled, text))
        raise  # the first fault, whose position is in the text that the model wrote


def _only_value(text: str) -> Any:
    """Some servers send `{}` before the real object, or send that object twice."""
    value, position = None, _past(OPENING, text, 0)
    while position < len(text):
        found, end = _decoder.raw_decode(text, position)
        if value in (None, {}):
            value = found
        elif not isinstance(found, dict) or found not in (value, {}):
            raise json.JSONDecodeError("Extra data", text, position)
        position = _past(CLOSING, text, end)
    return value


def _past(filler: re.Pattern[str], text: str, position: int) -> int:
    match = filler.match(text, position)
    return match.end() if match else position


def _respelled(token: re.Match[str]) -> str:
    """From Python's or JavaScript's notation to JSON's."""
    if token["closed"]:
        inside = re.sub(r'\\.|"', lambda mark: REQUOTED.get(mark[0], mark[0]), token["quoted"])
        return f'"{inside}"'
    return f'"{token["key"]}"' if token["key"] else RESPELLED.get(token[0], token[0])


def _whole(text: str) -> int:
    if len(text) > MOST_DIGITS:
        raise ValueError(f"a number has more than {MOST_DIGITS} digits")
    return int(text)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


# Not strict: models often leave a line break unescaped in a string.
_decoder = json.JSONDecoder(strict=False, parse_int=_whole, parse_float=_finite, parse_constant=_finite)
