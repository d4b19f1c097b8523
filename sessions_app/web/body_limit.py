"""Which request bodies are too large, and what they are told."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from django.http import HttpRequest, HttpResponse

from ..conf import config
from ..errors import Refusal, TooLarge
from .endpoint import allow_origin, refusal_reply
from .routes import Route

Receive = Callable[[], Awaitable[Any]]


FORM_BYTES = 2**16  # what a form has beside its file


def of(route: Route | None) -> int:
    return config().max_file_bytes + FORM_BYTES if route and route.takes_files else config().max_body_bytes


def too_large(limit: int) -> Refusal:
    if limit == (most := config().max_file_bytes) + FORM_BYTES:
        return Refusal(413, "too_large", f"The file is larger than the limit of {most:,} bytes.")
    return TooLarge(limit)


def early_reply(refusal: Refusal, origin: bytes) -> HttpResponse:
    """For a request that never reached its view."""
    response = refusal_reply(refusal)
    request = HttpRequest()
    request.META["HTTP_ORIGIN"] = origin.decode("latin-1")
    allow_origin(request, response)  # or the front end would see only a network error
    return response


def limited(receive: Receive, limit: int) -> Receive:
    """For a server that passes a body on as it arrives."""
    size = 0

    async def counting() -> Any:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise too_large(limit)
        if message.get("more_body"):  # it may all be here already, and copying it would then stop the loop
            await asyncio.sleep(0)
        return message

    return counting
