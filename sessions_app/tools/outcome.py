"""What a model is told of a function's result or exception."""

import asyncio
import contextlib
import inspect
import json
import logging
import traceback
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, ValidationError
from django.http import Http404

from ..conf import config
from ..protocol.events import ToolStatus
from ..protocol.text import byte_length, clean
from .definition import OutcomeUnknown, ToolError
from .output import Extras, ToolOutput, extras_of
from .results import Encoder, WouldBlock, drained, text_of

logger = logging.getLogger(__name__)

# These speak of the request. Other messages, even of the built-ins' subclasses, often quote a URL,
# a query or a key, and a result is shown to the user.
TOLD_BUILT_INS = (ValueError, LookupError, KeyError)
TOLD_DJANGO_ERRORS = (ObjectDoesNotExist, PermissionDenied, ValidationError, Http404)

UNREAD = "The tool ran, but it was stopped before its result had been read."


@dataclass(frozen=True)
class Outcome:
    status: ToolStatus
    output: str  # for the model and the user
    value: Any = None  # for the run's code: the result as JSON, or `output` if that was cut
    extras: Extras | None = None


def succeeded(result: Any) -> Outcome:
    """Reading the result may run queries, so call this on the tool's own thread."""
    if inspect.isawaitable(result):  # so the tool's body has not run
        raise TypeError("A tool returned an awaitable. Declare it, and its decorators, with `async def`.")
    return _outcome_of(result, may_block=True)


async def succeeded_async(result: Any) -> Outcome:
    """The same on the event loop. Only a result that may block, such as a QuerySet, takes a thread."""
    while inspect.isawaitable(result):
        result = await result
    try:
        if isinstance(result, AsyncIterator):
            result = await drained(result, config().max_tool_output_bytes)
        with contextlib.suppress(WouldBlock):
            return _outcome_of(result, may_block=False)
        return await sync_to_async(succeeded)(result)
    except asyncio.CancelledError:  # by Stop or a timeout, which came too late to prevent the call
        return Outcome("ok", UNREAD, UNREAD)


def _outcome_of(result: Any, may_block: bool) -> Outcome:
    if isinstance(result, Outcome):
        return replace(result, output=bounded(result.output))
    if isinstance(result, ToolOutput):
        if not may_block:
            raise WouldBlock
        outcome, extras = _outcome_of(result.text, may_block), extras_of(result)
        faults = "".join(f"\n[A file was not given to the user. {fault}]" for fault in extras.faults)
        return replace(outcome, output=bounded(outcome.output + faults), extras=extras)
    if isinstance(result, str):
        output = clean(bounded(result))
        return Outcome("ok", output, output)
    encoder = Encoder(config().max_tool_output_bytes, may_block)
    value = encoder.plain(result)
    text = "" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if encoder.left_out:
        output = _cut(text, config().max_tool_output_bytes, "\n[Cut off: there is more.]")
    else:
        output = bounded(text)
    return Outcome("ok", output, value if output == text else output)


def failed(name: str, error: BaseException, session_id: UUID) -> Outcome:
    kind = type(error).__name__
    if isinstance(error, ToolError):
        status: ToolStatus = "interrupted" if isinstance(error, OutcomeUnknown) else "error"
        return Outcome(status, bounded(text_of(error)))
    if type(error) in TOLD_BUILT_INS or isinstance(error, TOLD_DJANGO_ERRORS):
        logger.info("session=%s The tool %s raised %s.", session_id, name, kind)
        return Outcome("error", bounded(f"{kind}: {text_of(error)}"))
    logger.error("session=%s The tool %s failed with %s", session_id, name, described(error))
    return Outcome("error", f"The tool failed with {kind}. The details are in the server's log.")


def described(error: BaseException) -> str:
    """For the server's log. Its message may quote a prompt or a key, so only `DEBUG` includes it."""
    lines = traceback.format_exception(error) if settings.DEBUG else traceback.format_tb(error.__traceback__)
    return f"{type(error).__name__}\n{''.join(lines)}"


def clipped(text: str, most_bytes: int) -> str:
    """The text, or as much of it as fits together with a note that it was cut."""
    if byte_length(clean(text[: most_bytes + 1])) <= most_bytes:
        return text
    return _cut(text, most_bytes, f"\n[Cut off: the whole has {len(text):,} characters.]")


def bounded(text: str) -> str:
    return clipped(text, config().max_tool_output_bytes)


def _cut(text: str, most_bytes: int, note: str) -> str:
    kept = clean(text[:most_bytes]).encode()[: max(0, most_bytes - len(note))]
    return kept.decode(errors="ignore") + note
