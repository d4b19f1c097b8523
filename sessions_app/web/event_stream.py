"""The response that carries server-sent events."""

from collections.abc import AsyncGenerator, Awaitable
from typing import Any, Self

from django.http import StreamingHttpResponse

HEADERS = {
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",  # keeps GZipMiddleware from holding frames back
}


class _Body:
    """An empty piece and then the frames: Daphne holds the headers back until there is a body."""

    def __init__(self, frames: AsyncGenerator[bytes]) -> None:
        self._frames = frames
        self._begun = False
        self.aclose = frames.aclose

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[bytes]:
        return anext(self._frames) if self._begun else self._begin()

    async def _begin(self) -> bytes:
        self._begun = True
        return b""


class EventStream(StreamingHttpResponse):
    _iterator: Any

    def __init__(self, frames: AsyncGenerator[bytes]) -> None:
        super().__init__(_Body(frames), content_type="text/event-stream", headers=HEADERS)

    def __aiter__(self) -> Any:
        # Unless a middleware has replaced the body, spare each frame Django's two wrapping generators.
        return self._iterator if isinstance(self._iterator, _Body) else super().__aiter__()
