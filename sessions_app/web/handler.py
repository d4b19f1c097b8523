"""Django's ASGI handler, with what long streams and a busy event loop need."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.urls import Resolver404, ResolverMatch, resolve

from ..conf import config
from ..errors import TooLarge
from ..runtime import worker
from .endpoint import CLEANUP, refusal_reply
from .token_calls import TokenCalls

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

SHARED_THREADS = 4


class Handler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        # Django would give each request a thread of its own, and an open stream would keep it.
        self._threads = itertools.cycle(
            [ThreadPoolExecutor(1, "unbroken-request") for _ in range(SHARED_THREADS)]
        )
        self._token_calls = TokenCalls(self)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await _lifespan(receive, send)
        if scope["type"] == "websocket":  # Django would log a traceback
            return await send({"type": "websocket.close"})
        worker.current()
        match = endpoint_of(scope)
        async with contextlib.AsyncExitStack() as cleanup:
            scope[CLEANUP] = cleanup
            if not match:
                return await super().__call__(scope, receive, send)
            await cleanup.enter_async_context(ThreadSensitiveContext(executor=next(self._threads)))
            try:
                if self._token_calls.takes(scope):
                    await self._token_calls.handle(match, scope, _limited(receive), send)
                else:
                    await self.handle(scope, _limited(receive), send)
            except TooLarge as refusal:
                await self.send_response(refusal_reply(refusal), send)
            except RequestAborted:
                pass


def endpoint_of(scope: dict[str, Any]) -> ResolverMatch | None:
    try:
        match = resolve(scope["path"].removeprefix(get_script_prefix(scope).rstrip("/")))
    except Resolver404:
        return None
    return match if getattr(match.func, "is_endpoint", False) else None


def _limited(receive: Receive) -> Receive:
    size, limit = 0, config().max_body_bytes

    async def counting() -> Any:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise TooLarge(limit)
        return message

    return counting


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    running = worker.current()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await running.shut_down(config().drain_seconds)
    await send({"type": "lifespan.shutdown.complete"})
