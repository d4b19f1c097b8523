"""The `@tool` decorator."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured

Function = TypeVar("Function", bound=Callable[..., Any])
# Whether a call must be approved, or a function that says so from the context and the arguments.
Approval = bool | Callable[..., Any]

MARK = "unbroken_tool"
NAME_LENGTH = 64


class ToolError(Exception):
    """Raise it in a tool to tell the model, and the user, what went wrong."""


class OutcomeUnknown(ToolError):
    """The call ends as `interrupted`: it may or may not have taken effect."""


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
    # From a question and a JSON schema to the user's answer. The call's time runs on meanwhile.
    ask: Callable[[str, dict[str, Any]], Awaitable[Any]] | None = None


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


def tool_of(function: object) -> Tool:
    if isinstance(found := getattr(function, MARK, function), Tool):
        return found
    name = getattr(function, "__name__", repr(function))
    raise ImproperlyConfigured(f"{name} is not a tool: give the function itself, marked with @tool.")


def portable_name(name: str) -> str:
    """The nearest name that every model API accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name[:NAME_LENGTH]) or "unnamed"


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str = "",
    approval: Approval = False,
    approver: str = "",
    idempotent: bool = False,
    guests: bool = False,
    timeout: float | None = None,
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str = "", **options: Any) -> Any:
    """Offer a function to models. It stays an ordinary function."""

    def mark(function: Function) -> Function:
        from .signature import Signature  # pydantic is slow to import, and many sites have no tools

        if not callable(function):
            raise ImproperlyConfigured('@tool takes its options by keyword, as in @tool(name="refund").')
        called = name or function.__name__
        if called != portable_name(called):
            raise ImproperlyConfigured(
                f"Models refuse the tool name {called!r}. Give @tool a name of at most "
                f"{NAME_LENGTH} ASCII letters, digits, _ and -."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ImproperlyConfigured(f"The tool {called} must return its result, not yield it.")
        if options.get("timeout") is not None and not options["timeout"] > 0:
            raise ImproperlyConfigured(f"The timeout of the tool {called} must be above 0 seconds.")
        if not isinstance(approver := options.get("approver", ""), str) or (approver and "." not in approver):
            raise ImproperlyConfigured(
                f"The approver of the tool {called} must be a permission: 'app_label.codename'."
            )
        options.setdefault("approval", bool(approver))
        if not callable(options["approval"]):
            options["approval"] = bool(options["approval"])
        signature = Signature(function)
        description = inspect.getdoc(function) or ""
        made = Tool(
            called, description, signature.schema, function, signature.check, signature.context, **options
        )
        setattr(function, MARK, made)
        return function

    return mark if function is None else mark(function)
