"""What a tool is, wherever it comes from."""

import inspect
import re
from annotationlib import Format
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured

from .progress import Noted, progress

# Whether a call must be approved, or a function that says so from the context and the arguments.
Approval = bool | Callable[..., Any]

MARK = "unbroken_tool"
NAME_LENGTH = 64


class ToolError(Exception):
    """Raise it in a tool to tell the model, and the user, what went wrong."""


class OutcomeUnknown(ToolError):
    """The call ends as `interrupted`: it may or may not have taken effect."""


async def _nobody_answers(question: str, schema: dict[str, Any]) -> None:
    return None


@dataclass(frozen=True)
class ToolContext:
    """Who is calling. The model does not see it."""

    user: Any  # None for a guest
    session_id: UUID
    conversation_id: UUID
    call_id: str
    # As the run has them.
    prompt: str = ""
    files: Sequence[Any] = ()
    history: Sequence[Any] = ()
    context: Any = None
    subject: Any = None
    scope: str = ""
    # From a question and a JSON schema to the user's answer, or None if none came.
    ask: Callable[[str, dict[str, Any]], Awaitable[Any]] = _nobody_answers
    progress: Callable[[object], Noted] = progress  # shows a line of text beside the running call


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    function: Callable[..., Any]
    # From the model's arguments to the function's; raises `ToolError`.
    check: Callable[[dict[str, Any]], dict[str, Any]]
    context_parameter: str | None = None
    approval: Approval = False
    approver: str = ""  # the permission that it takes to decide
    idempotent: bool = False
    guests: bool = False
    timeout: float | None = None
    remote: bool = False  # it runs elsewhere, so cancelling it here does not surely stop it
    front_end: bool = False  # the client runs it


def tool_of(function: object) -> Tool:
    if isinstance(found := getattr(function, MARK, function), Tool):
        return found
    name = getattr(function, "__name__", repr(function))
    raise ImproperlyConfigured(f"{name} is not a tool: give the function itself, marked with @tool.")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Of a host's function, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def for_rule(rule: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that an approval rule names after the context.

    A rule of any other shape gets them all, so that a misspelt name or a forgotten context fails.
    """
    parameters = list(signature_of(rule).parameters)
    named = {name: arguments[name] for name in parameters if name in arguments}
    # Alone, a misspelt argument would be taken for the context, and the rule might let every call through.
    is_clear = len(parameters) != 1 or parameters[0] in ("context", "ctx", "_")
    return named if is_clear and list(named) == parameters[1:] else arguments


def portable_name(name: str) -> str:
    """The nearest name that every model API accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name[:NAME_LENGTH]) or "unnamed"
