"""Reading a request's JSON."""

import json
import re
from typing import Any

import msgspec
from django.http import HttpRequest

from ..errors import BadRequest, Refusal
from ..protocol.text import clean_json

MOST_VALUES = 100_000  # a million tiny ones fit the limit on bytes, and would hold up the loop
STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def json_body[Shape](request: HttpRequest, shape: type[Shape]) -> Shape:
    # Not `request.body`, whose limit is the host project's; ours was checked as it arrived.
    body = request.read() or b"{}"
    if _values(body) > MOST_VALUES and _values(STRING.sub(b"", body, 2 * MOST_VALUES)) > MOST_VALUES:
        raise Refusal(413, "too_large", f"The request body has more than {MOST_VALUES:,} values.")
    try:
        return converted(clean_json(json.loads(body)), shape)
    except ValueError as error:
        raise BadRequest(f"The request body is not JSON in UTF-8: {error}", "bad_json") from None
    except RecursionError:
        raise BadRequest("The request body is nested too deeply.", "bad_json") from None


def converted[Shape](value: Any, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise BadRequest(f"The request body is wrong: {error}") from None


def _values(text: bytes) -> int:
    """At least as many as it has, and more if its strings hold commas or brackets."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")
