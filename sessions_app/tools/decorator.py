"""The `@tool` decorator."""

import inspect
from collections.abc import Callable
from typing import Any, overload

from django.core.exceptions import ImproperlyConfigured

from .definition import MARK, NAME_LENGTH, Approval, Tool, for_rule, portable_name, signature_of
lazy from .signature import Signature  # pydantic is slow to import, and many sites have no tools


@overload
def tool[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def tool[Function: Callable[..., Any]](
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

    def mark(function: Any) -> Any:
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
        signature = Signature(function)
        if callable(options["approval"]):
            _check_rule(options["approval"], called, list(signature.schema["properties"]))
        else:
            options["approval"] = bool(options["approval"])
        description = inspect.getdoc(function) or ""
        made = Tool(
            called, description, signature.schema, function, signature.check, signature.context, **options
        )
        setattr(function, MARK, made)
        return function

    return mark if function is None else mark(function)


def _check_rule(rule: Callable[..., Any], called: str, names: list[str]) -> None:
    try:
        signature_of(rule).bind(None, **for_rule(rule, dict.fromkeys(names)))
    except TypeError as error:
        raise ImproperlyConfigured(
            f"The approval rule of the tool {called} must take the context, and then only "
            f"the tool's own arguments ({', '.join(names) or 'it has none'}): {error}."
        ) from None
