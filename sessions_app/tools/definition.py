"""The `@tool` decorator."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

import pydantic

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class ToolContext:
    """Who is calling. The model does not see it."""

    user_id: Any
    session_id: UUID
    call_id: str


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    function: Callable[..., Any]
    approval: bool = False
    idempotent: bool = False
    guests: bool = False
    timeout: float | None = None


def tool(
    *, approval: bool = False, idempotent: bool = False, guests: bool = False, timeout: float | None = None
) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        schema = pydantic.TypeAdapter[Any](function).json_schema()  # type: ignore[arg-type]
        checked = pydantic.validate_call(function)
        description = inspect.getdoc(function) or ""
        vars(function)["tool"] = Tool(
            function.__name__, description, schema, checked, approval, idempotent, guests, timeout
        )
        return function

    return mark
