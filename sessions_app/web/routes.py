"""Which requests are ours, and which threads serve them. This is decided before any middleware runs."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from django.conf import settings
from django.core.handlers.asgi import get_script_prefix
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http.cookie import parse_cookie
from django.urls import Resolver404, ResolverMatch, get_resolver, resolve

from ..store import db
from ..store.connection import HUNG_SECONDS, QUEUE_SECONDS, Connections
from ..store.lanes import Lane, Share, Shares

Scope = dict[str, Any]

OUR_URLS = "sessions_app.urls"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
ADMIN_SECONDS = 30

# Paths that differ only in their ids have the same route, so it is looked up once.
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ANY_ID = "00000000-0000-4000-8000-000000000000"


class Route(NamedTuple):
    lane: Lane
    seconds: float | None = HUNG_SECONDS  # then the request gets 503, and its queries are stopped
    queue_seconds: float = QUEUE_SECONDS
    takes_files: bool = False  # so its body may be as large as one
    connections: Connections = db.FOR_REQUESTS


URGENT = Route(Lane("urgent", 6, fresh=True), connections=db.FOR_STOPS)  # Stop, decisions and /healthz
ORDINARY = Route(Lane("request", 9, fresh=True))
SLOW = Route(Lane("page", 6, fresh=True))  # pages, searches and exports
# A page sends a message's files all at once, and they take turns.
UPLOAD = Route(Lane("upload", 6, fresh=True), 240, queue_seconds=120, takes_files=True)
RECHECK = Route(Lane("recheck", 3, fresh=True))  # whether open streams may stay open
_ADMIN_READ, _ADMIN_ACTION = Route(SLOW.lane, ADMIN_SECONDS), Route(SLOW.lane, None)


def on[View: Callable[..., Any]](route: Route) -> Callable[[View], View]:
    """Choose the threads of a page, or of one method of an endpoint, whose default is `ORDINARY`."""

    def mark(view: View) -> View:
        vars(view)["unbroken_route"] = route
        return view

    return mark


def chosen_for(view: object) -> Route | None:
    return getattr(view, "unbroken_route", None)


def route_of(scope: Scope) -> Route | None:
    """None for the project's own views."""
    path = scope["path"].removeprefix(get_script_prefix(scope).rstrip("/"))
    return _route(scope["method"], _ID.sub(_ANY_ID, path))


@lru_cache(256)
def _route(method: str, path: str) -> Route | None:
    if not (match := _match(path)):
        return None
    if "admin" in match.app_names and (match.url_name or "").startswith("sessions_app_"):
        return _ADMIN_READ if method in SAFE_METHODS else _ADMIN_ACTION
    handlers: Mapping[str, object] = getattr(match.func, "unbroken_handlers", {})
    return chosen_for(handlers.get(method)) or chosen_for(match.func)


@receiver(setting_changed)
def _forget_routes(**_: object) -> None:
    _route.cache_clear()


def _match(path: str) -> ResolverMatch | None:
    if match := _resolve(path, None):
        return match
    # Middleware may yet choose a language, a URLconf or a path under which this is one of ours.
    segments = path.split("/")
    starts = (index for index, segment in enumerate(segments[:5]) if segment in _first_segments())
    return next(filter(None, (_resolve("/" + "/".join(segments[at:]), OUR_URLS) for at in starts)), None)


def prefix_of(scope: Scope) -> tuple[str, ...]:
    """The segments of a path before our own part of it. They may name a tenant or a language."""
    return tuple(takewhile(lambda segment: segment not in _first_segments(), scope["path"].split("/")))


def _resolve(path: str, urlconf: str | None) -> ResolverMatch | None:
    try:
        match = resolve(path, urlconf)
    except Resolver404:
        return None
    # Under a prefix that is only guessed, an address that we do not know is the project's.
    return None if urlconf and match.route.startswith("^") else match


@cache
def _first_segments() -> set[str]:
    return {str(each.pattern).partition("/")[0] for each in get_resolver(OUR_URLS).url_patterns} - {""}


def cookie_header(scope: Scope) -> str:
    return b"; ".join(value for name, value in scope["headers"] if name == b"cookie").decode("latin-1")


def shares_of(scope: Scope, lane: Lane) -> Shares:
    """A third of the lane for each credential, and two thirds for an address, which many may share.

    No credential is checked yet. Someone who invents them is held by the share of their address.
    """
    headers, address = dict(scope["headers"]), (scope.get("client") or [""])[0]
    cookies = parse_cookie(cookie_header(scope))
    credentials = [
        *headers.get(b"authorization", b"").split()[-1:],
        cookies.get(settings.SESSION_COOKIE_NAME),
    ]
    third = lane.threads // 3
    own = [Share(each, third) for each in credentials if each] or [Share(("nobody", address), third)]
    return (*own, Share(("address", address), 2 * third))
