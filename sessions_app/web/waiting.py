"""Responses that go on after their view has returned: streams, and JSON that is not ready yet.

The view makes an async generator. It runs on the event loop, where it must not use the ORM or a hook.
"""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Self

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse

from ..runtime import descriptors, inline
from ..store.access import Caller
from .credentials import credential_of
from .visit import Check, Permit, visit_of

Pieces = AsyncGenerator[bytes]

HEADERS = {
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",  # keeps GZipMiddleware from holding frames back
}
JSON_HEADERS = HEADERS | {"Cache-Control": "no-store, no-transform"}
JSON_PING = b"\n"  # JSON may begin with any white space


def count_stream(request: HttpRequest, caller: Caller, feed: bool = False) -> None:
    """Count this request against the caller's limit on streams until it ends, or refuse it."""
    if visit := visit_of(request):
        descriptors.require_room_for_stream()
        visit.worker.streams.count(caller, visit.ended, feed)


def stream_reply(
    request: HttpRequest,
    caller: Caller,
    frames: Pieces,
    check: Check | None = None,
    last_words: Callable[[], bytes] = bytes,
) -> HttpResponseBase:
    """Server-sent events. They end with `last_words` once the caller is revoked, or `check` refuses."""
    if visit := visit_of(request):
        visit.permit = Permit(caller, credential_of(request, caller), check, last_words)
        return _Open(frames, "text/event-stream", 200, HEADERS)
    collected = inline.collect(frames)
    body = each(collected) if isinstance(request, ASGIRequest) else collected
    return StreamingHttpResponse(body, "text/event-stream", headers=HEADERS)


def late_json(
    request: HttpRequest,
    caller: Caller,
    pieces: Pieces,
    check: Check,
    last_words: Callable[[], bytes],
    status: int = 200,
) -> HttpResponseBase:
    """The same for any number of `JSON_PING`, which keep a proxy from timing out, and then one document."""
    if visit := visit_of(request):
        visit.permit = Permit(caller, credential_of(request, caller), check, last_words)
        return _Open(pieces, "application/json", status, JSON_HEADERS)
    return HttpResponse(b"".join(inline.collect(pieces)), "application/json", status, headers=JSON_HEADERS)


async def each(pieces: list[bytes]) -> Pieces:
    for piece in pieces:
        yield piece


class _Body:
    """An empty piece and then the others: Daphne holds the headers back until there is a body."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._begun = False
        self.aclose = pieces.aclose

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[bytes]:
        return anext(self._pieces) if self._begun else self._begin()

    async def _begin(self) -> bytes:
        self._begun = True
        return b""


class _Open(StreamingHttpResponse):
    def __init__(self, pieces: Pieces, content_type: str, status: int, headers: dict[str, str]) -> None:
        self._body = _Body(pieces)
        super().__init__(self._body, content_type, status, headers=headers)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "streaming_content":
            self._wrapped = value is not self._body  # by a middleware
        super().__setattr__(name, value)

    def __aiter__(self) -> Any:
        # Spare each frame Django's two wrapping generators.
        return self._through_wrappers() if self._wrapped else self._body

    async def _through_wrappers(self) -> Pieces:
        async with contextlib.aclosing(self._body):  # which the wrappers do not close
            async for piece in super().__aiter__():
                yield piece
