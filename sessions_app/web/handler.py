"""Django's ASGI handler, with what long streams and a busy event loop need."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpResponseBase
from django.urls import Resolver404, ResolverMatch, resolve
from django.utils.module_loading import import_string

from ..conf import config
from ..errors import TooLarge
from ..runtime import worker
from .callers import bearer_token
from .endpoint import CLEANUP, refusal_reply

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

MATCH = "unbroken.match"
SHARED_THREADS = 4

# Django runs each hook of these in a thread, though they only look at headers.
HEADER_MIDDLEWARE = {
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
}
# These serve browsers, and have nothing to do for a call with a token.
BROWSER_MIDDLEWARE = {
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
}


class Handler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        # Django would give each request a thread of its own, and an open stream would keep it.
        self._threads = itertools.cycle(
            [ThreadPoolExecutor(1, "unbroken-request") for _ in range(SHARED_THREADS)]
        )
        self._only_stock_middleware = set(settings.MIDDLEWARE) <= HEADER_MIDDLEWARE | BROWSER_MIDDLEWARE
        self._header_middleware = [
            import_string(path)(self.get_response)
            for path in settings.MIDDLEWARE
            if path in HEADER_MIDDLEWARE
        ]
        self._respond_on_loop: Any = convert_exception_to_response(self._call_view)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await _lifespan(receive, send)
        worker.current()
        match = _endpoint_of(scope) if scope["type"] == "http" else None
        async with contextlib.AsyncExitStack() as cleanup:
            scope = {**scope, CLEANUP: cleanup, MATCH: match}
            if not match:
                return await super().__call__(scope, receive, send)
            await cleanup.enter_async_context(ThreadSensitiveContext(executor=next(self._threads)))
            try:
                await self.handle(scope, _limited(receive), send)
            except TooLarge as refusal:
                await self.send_response(refusal_reply(refusal), send)

    async def get_response_async(self, request: Any) -> HttpResponseBase:
        # Any other middleware may matter to the host project, and gets Django's usual way.
        if self._only_stock_middleware and request.scope[MATCH] and bearer_token(request) is not None:
            response: HttpResponseBase = await self._respond_on_loop(request)
            return response
        return await super().get_response_async(request)

    async def _call_view(self, request: Any) -> Any:
        match = request.resolver_match = request.scope[MATCH]
        hooks = (each.process_request for each in self._header_middleware if hasattr(each, "process_request"))
        response: Any = next(filter(None, (hook(request) for hook in hooks)), None)
        response = response or await match.func(request, **match.kwargs)
        for middleware in reversed(self._header_middleware):
            response = middleware.process_response(request, response)
        return response


def _endpoint_of(scope: dict[str, Any]) -> ResolverMatch | None:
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
