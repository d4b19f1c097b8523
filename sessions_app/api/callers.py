"""For whom Python code acts."""

from typing import Any

from django.http import HttpRequest
from msgspec import UNSET

from ..conf import config
from ..errors import Refusal
from ..store.access import Caller, checked_scope
from ..web.callers import visitor


def caller_of(user: Any, scope: object, request: HttpRequest | None) -> Caller:
    if request is not None:
        if user is not UNSET or scope is not None:
            raise TypeError("A request says who the user is and in which scope: give one or the other.")
        return visitor(request)
    if user is UNSET:
        raise TypeError("Give user=, or request=. For the site's own work, give user=None.")
    named = None if scope is None else checked_scope(scope)
    if user is None:
        return Caller(None, named, site=True)
    if not hasattr(user, "is_authenticated"):
        raise TypeError(f"user must be a user or None, not {type(user).__name__}.")
    if user.is_authenticated and user.is_active and user.pk is not None:
        return Caller(user, named)
    if user.is_anonymous and config().guests:
        return Caller(None, named)
    raise Refusal(401, "unauthenticated", "This needs a signed-in, active user.")
