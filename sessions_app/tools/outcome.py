"""What a model is told of a function's result or exception."""

import inspect
import logging
import traceback
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import Http404

from ..conf import config
from ..protocol.events import ToolStatus
from ..protocol.text import clean
from .definition import OutcomeUnknown, ToolError

logger = logging.getLogger(__name__)

# These speak of the request. Other messages, even of the built-ins' subclasses, often quote a URL,
# a query or a key, and a result is shown to the user.
TOLD_BUILT_INS = (ValueError, LookupError, KeyError)
TOLD_DJANGO_ERRORS = (ObjectDoesNotExist, PermissionDenied, ValidationError, Http404)


class Outcome(NamedTuple):
    status: ToolStatus
    output: str


def succeeded(result: Any) -> Outcome:
    from pydantic_core import to_json

    if not isinstance(result, str):
        result = "" if result is None else to_json(result, fallback=_plain).decode()
    return Outcome("ok", bounded(result))


def failed(name: str, error: BaseException, session_id: UUID) -> Outcome:
    kind = type(error).__name__
    if isinstance(error, ToolError):
        return Outcome("interrupted" if isinstance(error, OutcomeUnknown) else "error", bounded(str(error)))
    if type(error) in TOLD_BUILT_INS or isinstance(error, TOLD_DJANGO_ERRORS):
        logger.info("session=%s The tool %s raised %s.", session_id, name, kind)
        return Outcome("error", bounded(f"{kind}: {error}"))
    # Its message may quote a prompt or a key, which a production log must not hold.
    lines = traceback.format_exception(error) if settings.DEBUG else traceback.format_tb(error.__traceback__)
    logger.error("session=%s The tool %s failed with %s\n%s", session_id, name, kind, "".join(lines))
    return Outcome("error", f"The tool failed with {kind}. The details are in the server's log.")


def clipped(text: str, most_bytes: int) -> str:
    """The text, or as much of it as fits together with a note that it was cut."""
    encoded = clean(text[: most_bytes + 1]).encode()
    if len(encoded) <= most_bytes:
        return text
    note = f"\n[Cut off: the whole has {len(text):,} characters.]"
    return encoded[: max(0, most_bytes - len(note))].decode(errors="ignore") + note


def bounded(text: str) -> str:
    return clipped(text, config().max_tool_output_bytes)


def _plain(value: Any) -> Any:
    """For what JSON has no form for, such as a QuerySet or a model instance."""
    if inspect.isawaitable(value):
        raise TypeError("A tool returned an awaitable. Declare it, and its decorators, with `async def`.")
    return list(value) if isinstance(value, QuerySet) else str(value)
