"""Django's ASGI handler, with what long streams and a busy event loop need."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from django.core import exceptions
from django.core.handlers.asgi import ASGIHandler

from ..conf import config
from ..errors import BadRequest, TooLarge
from ..runtime import worker
from . import body_limit
from .body_limit import Receive
from .endpoint import CLEANUP, refusal_reply
from .token_calls import TokenCalls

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
        match, receive = body_limit.match_of(scope), body_limit.limited(scope, receive)
        async with contextlib.AsyncExitStack() as cleanup:
            scope[CLEANUP] = cleanup
            try:
                if not (match and getattr(match.func, "is_endpoint", False)):
                    return await super().__call__(scope, receive, send)
                await cleanup.enter_async_context(ThreadSensitiveContext(executor=next(self._threads)))
                if self._token_calls.takes(scope):
                    await self._token_calls.handle(match, scope, receive, send)
                else:
                    await self.handle(scope, receive, send)
            except TooLarge:
                await self.send_response(body_limit.reply(dict(scope["headers"]).get(b"origin", b"")), send)
            except exceptions.RequestAborted:
                pass

    def create_request(self, scope: Any, body_file: Any) -> Any:
        try:
            return super().create_request(scope, body_file)
        except (
            LookupError,
            ValueError,
            exceptions.BadRequest,
        ):  # an unknown charset in one of its parameters
            return None, refusal_reply(BadRequest("The Content-Type header cannot be read."))


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    running = worker.current()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await running.shut_down(config().drain_seconds)
    await send({"type": "lifespan.shutdown.complete"})
