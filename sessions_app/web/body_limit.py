"""Which request bodies are too large, and what they are told."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.core.handlers.asgi import get_script_prefix
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, ResolverMatch, resolve

from ..conf import config
from ..errors import TooLarge
from .callers import listed_origin
from .endpoint import refusal_reply

Receive = Callable[[], Awaitable[Any]]

whole_site = False  # otherwise a host project's own views take uploads of any size


def match_of(scope: dict[str, Any]) -> ResolverMatch | None:
    try:
        return resolve(scope["path"].removeprefix(get_script_prefix(scope).rstrip("/")))
    except Resolver404:
        return None


def applies(scope: dict[str, Any]) -> bool:
    return whole_site or bool((match := match_of(scope)) and "unbroken" in match.app_names)


def reply(origin: bytes) -> HttpResponse:
    response = refusal_reply(TooLarge(config().max_body_bytes))
    request = HttpRequest()
    request.META["HTTP_ORIGIN"] = origin.decode("latin-1")
    if listed := listed_origin(request):
        response["Access-Control-Allow-Origin"] = listed  # or the front end would see only a network error
    return response


def limited(scope: dict[str, Any], receive: Receive) -> Receive:
    """For a server that passes a body on as it arrives."""
    size, limit = 0, config().max_body_bytes

    async def counting() -> Any:
        nonlocal size
        message = await receive()
        before, size = size, size + len(message.get("body", b""))
        if before <= limit < size and applies(scope):
            raise TooLarge(limit)
        return message

    return counting
