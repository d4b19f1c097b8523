"""Storing an operation's exception, so that the run's `except` clauses catch the same on every worker."""

import pkgutil
from typing import Any

from ...protocol.journal import Fault
from ...protocol.text import clean
from ...tools.results import text_of

TEXT_LENGTH = 2**18


def stored(error: Exception) -> Fault:
    kind = type(error)
    attributes = {name: _plain(value) for name, value in vars(error).items() if _is_plain(value)}
    return Fault(f"{kind.__module__}:{kind.__qualname__}", [_plain(each) for each in error.args], attributes)


def raised_again(fault: Fault) -> Exception:
    """Of the same class, made without its constructor, whose parameters may be anything."""
    try:
        kind = pkgutil.resolve_name(fault.type)
        if not issubclass(kind, Exception):
            raise TypeError
        error: Exception = kind.__new__(kind)
    except ImportError, AttributeError, TypeError, ValueError:
        return RuntimeError(f"{fault.type}: {' '.join(map(str, fault.args))}")
    error.args = tuple(fault.args)
    vars(error).update(fault.attributes)
    return error


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (str, bool, float) or (type(value) is int and abs(value) < 2**63)


def _plain(value: Any) -> Any:
    return value if _is_plain(value) and not isinstance(value, str) else clean(text_of(value)[:TEXT_LENGTH])
