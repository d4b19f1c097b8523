"""Which request bodies are too large, and what they are told."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.http import HttpRequest, HttpResponse

from ..conf import config
from ..errors import Refusal, TooLarge
from .endpoint import allow_origin, refusal_reply

Receive = Callable[[], Awaitable[Any]]


def early_reply(refusal: Refusal, origin: bytes) -> HttpResponse:
    """For a request that never reached its view."""
    response = refusal_reply(refusal)
    request = HttpRequest()
    request.META["HTTP_ORIGIN"] = origin.decode("latin-1")
    allow_origin(request, response)  # or the front end would see only a network error
    return response


def limited(receive: Receive) -> Receive:
    """For a server that passes a body on as it arrives."""
    size, limit = 0, config().max_body_bytes

    async def counting() -> Any:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise TooLarge(limit)
        return message

    return counting
