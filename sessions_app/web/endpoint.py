"""What all JSON and streaming endpoints share: the caller, refusals as JSON, and CORS."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

import msgspec
from asgiref.sync import sync_to_async
from django.contrib.auth.decorators import login_not_required
from django.core import exceptions
from django.core.handlers.exception import response_for_exception
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from django.utils.cache import patch_vary_headers

from ..conf import config
from ..errors import BadRequest, Refusal, Unavailable
from ..protocol.text import clean
from ..runtime import worker
from ..store import outages
from ..store.access import Caller
from .callers import identify, listed_origin
from .event_stream import EventStream

# The key in an ASGI scope of an AsyncExitStack that unwinds when the request ends, however it ends.
CLEANUP = "unbroken.cleanup"
NOT_SET_UP = (
    "Unbroken needs an ASGI server, not WSGI, and 'from sessions_app.asgi import get_asgi_application'"
    " in asgi.py."
)
# What Django raises as it parses a request, and would answer in HTML.
UNREADABLE = (exceptions.SuspiciousOperation, exceptions.BadRequest, MultiPartParserError)

View = Callable[..., Coroutine[Any, Any, HttpResponseBase]]
Wording = Callable[[Refusal], HttpResponse]  # a refusal's status and body, as one kind of client reads them


def json_refusal(refusal: Refusal) -> HttpResponse:
    return json_reply({"error": clean(refusal.message), "code": refusal.code}, refusal.status)


def endpoint(wording: Wording = json_refusal, /, **by_method: View) -> View:
    """One view from a handler for each method, called as `handler(request, caller, **path_arguments)`."""

    async def identified(request: HttpRequest, **path_arguments: str) -> HttpResponseBase:
        return await by_method[str(request.method)](
            request, await sync_to_async(identify)(request), **path_arguments
        )

    return public_endpoint(wording, **dict.fromkeys(by_method, identified))


def public_endpoint(wording: Wording = json_refusal, /, **by_method: View) -> View:
    """The same for anyone: its handlers get no caller. Without any, it is a 404 in JSON."""

    async def view(request: HttpRequest, **path_arguments: str) -> HttpResponseBase:
        try:
            require_asgi(request)
            if handler := by_method.get(request.method or ""):
                response = await handler(request, **path_arguments)
            else:
                response = _methods_reply(request, ", ".join(by_method), wording)
        except Refusal as refusal:
            response = refusal_reply(refusal, wording)
        except Exception as error:
            response = await _fault_reply(request, error, wording)
        _allow_origin(request, response)
        return response

    # `identify` checks the sign-in and CSRF, and answers in JSON.
    vars(view).update(csrf_exempt=True, is_endpoint=True)
    return non_atomic_requests(login_not_required(view))


async def _fault_reply(request: HttpRequest, error: Exception, wording: Wording) -> HttpResponseBase:
    if isinstance(error, UNREADABLE):
        return refusal_reply(BadRequest(f"The request cannot be read: {error}"), wording)
    if outages.is_outage(error):
        return refusal_reply(Unavailable(), wording)
    # Django logs it and tells the project's error reporting; only its HTML page is replaced.
    page = await sync_to_async(response_for_exception)(request, error)
    if page.status_code != 500:
        return page
    return refusal_reply(Refusal(500, "internal", "The server failed. Its log says why."), wording)


def require_asgi(request: HttpRequest) -> None:
    if CLEANUP not in getattr(request, "scope", ()):
        raise Refusal(500, "not_set_up", NOT_SET_UP)


def _methods_reply(request: HttpRequest, methods: str, wording: Wording) -> HttpResponse:
    if not methods:
        hint = " Leave out the slash at its end." if request.path.endswith("/") else ""
        raise Refusal(404, "not_found", f"There is no such address.{hint}")
    if request.method != "OPTIONS":
        response = wording(Refusal(405, "method_not_allowed", f"This address takes only {methods}."))
    else:
        response = HttpResponse(status=204)
        response["Access-Control-Allow-Methods"] = methods
        response["Access-Control-Allow-Headers"] = request.headers.get("Access-Control-Request-Headers", "")
        response["Access-Control-Max-Age"] = "600"
    response["Allow"] = f"{methods}, OPTIONS"
    return response


def _allow_origin(request: HttpRequest, response: HttpResponseBase) -> None:
    if config().cors_origins:
        patch_vary_headers(response, ["Origin"])
        if origin := listed_origin(request):
            response["Access-Control-Allow-Origin"] = origin
            response["Access-Control-Expose-Headers"] = "Retry-After"


def json_reply(body: object, status: int = 200) -> HttpResponse:
    return HttpResponse(
        msgspec.json.encode(body), "application/json", status, headers={"Cache-Control": "no-store"}
    )


def refusal_reply(refusal: Refusal, wording: Wording = json_refusal) -> HttpResponse:
    response = wording(refusal)
    if refusal.retry_after:
        response["Retry-After"] = refusal.retry_after
    if refusal.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


async def count_stream(request: HttpRequest, caller: Caller) -> None:
    """Count this request against the caller's limit on streams until it ends, or refuse it."""
    await _cleanup(request).enter_async_context(worker.current().streams.counted(caller.owner_id))


def stream_reply(request: HttpRequest, frames: AsyncGenerator[bytes]) -> EventStream:
    _cleanup(request).push_async_callback(frames.aclose)
    return EventStream(frames)


def _cleanup(request: Any) -> contextlib.AsyncExitStack:
    stack: contextlib.AsyncExitStack = request.scope[CLEANUP]
    return stack
