"""A call with a token, served without leaving the event loop.

Django runs each hook of its stock middleware, and its request signals, in a thread: some twenty
hops a request, each of which waits for a turn of a busy loop. For a call with a token those hooks
only set headers or do nothing, so they are run here directly. A project with any middleware or
request signal of its own gets Django's usual way for every request.
"""

import asyncio
import contextlib
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.core.handlers.exception import response_for_exception
from django.core.signals import request_finished, request_started
from django.http import HttpResponseBase
from django.urls import ResolverMatch, set_script_prefix
from django.utils.module_loading import import_string

HEADER_MIDDLEWARE = {
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
}
BROWSER_MIDDLEWARE = {
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "sessions_app.web.outage.OutageMiddleware",
}


def _only_stock_hooks(handler: ASGIHandler) -> bool:
    signals: list[Any] = [request_started, request_finished]
    receivers = [
        each for signal in signals for kind in signal._live_receivers(type(handler)) for each in kind
    ]
    return set(settings.MIDDLEWARE) <= HEADER_MIDDLEWARE | BROWSER_MIDDLEWARE and all(
        each.__module__.startswith("django.") for each in receivers
    )


class TokenCalls:
    def __init__(self, handler: ASGIHandler) -> None:
        self._handler = handler
        self._enabled = _only_stock_hooks(handler)
        self._middleware = [
            import_string(path)(handler.get_response)
            for path in settings.MIDDLEWARE
            if path in HEADER_MIDDLEWARE
        ]

    def takes(self, scope: dict[str, Any]) -> bool:
        return self._enabled and any(
            name == b"authorization" and value.startswith(b"Bearer ") for name, value in scope["headers"]
        )

    async def handle(self, match: ResolverMatch, scope: Any, receive: Any, send: Any) -> None:
        with await self._handler.read_body(receive) as body:
            set_script_prefix(get_script_prefix(scope))
            request, refusal = self._handler.create_request(scope, body)
            response = refusal or await self._respond(request, match)
        if not response.streaming:
            return await self._handler.send_response(response, send)
        disconnect, sending = asyncio.ensure_future(receive()), True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as reading:

                def stop(_: object) -> None:
                    if sending:  # a callback that is already due cannot be removed
                        reading.reschedule(0)

                disconnect.add_done_callback(stop)
                try:
                    await self._handler.send_response(response, send)
                finally:
                    sending = False
                    disconnect.cancel()

    async def _respond(self, request: Any, match: ResolverMatch) -> HttpResponseBase:
        request.resolver_match = match
        try:
            early = (
                each.process_request(request) for each in self._middleware if hasattr(each, "process_request")
            )
            response: HttpResponseBase = next(filter(None, early), None) or await match.func(
                request, **match.kwargs
            )
        except Exception as error:
            response = await sync_to_async(response_for_exception)(request, error)
        for middleware in reversed(self._middleware):
            response = middleware.process_response(request, response)
        return response
