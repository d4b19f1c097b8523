"""What all JSON and streaming endpoints share: the caller, refusals as JSON, and CORS."""

import functools
from collections.abc import Callable

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.core import exceptions
from django.core.handlers.exception import response_for_exception
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from django.utils.cache import patch_vary_headers
from django.views.decorators.csrf import csrf_exempt

from ..conf import config
from ..errors import BadRequest, Refusal
from ..protocol.text import clean
from ..store import outages
from .callers import identify, listed_origin
from .routes import ORDINARY, on
from .visit import recheck_reply, visit_of

# What Django raises as it parses a request, and would answer in HTML.
UNREADABLE = (exceptions.SuspiciousOperation, exceptions.BadRequest, MultiPartParserError)

View = Callable[..., HttpResponseBase]
Wording = Callable[[Refusal], HttpResponse]  # a refusal's status and body, as one kind of client reads them


def json_refusal(refusal: Refusal) -> HttpResponse:
    shared = {"sharedBy": refusal.shared_by} if refusal.shared_by else {}
    return json_reply({"error": clean(refusal.message), "code": refusal.code, **shared}, refusal.status)


def endpoint(wording: Wording = json_refusal, /, **by_method: View) -> View:
    """One view from a handler for each method, called as `handler(request, caller, **path_arguments)`."""

    def identified(handler: View) -> View:
        @functools.wraps(handler)
        def with_caller(request: HttpRequest, **path_arguments: str) -> HttpResponseBase:
            return handler(request, identify(request), **path_arguments)

        return with_caller

    return public_endpoint(wording, **{method: identified(each) for method, each in by_method.items()})


def public_endpoint(wording: Wording = json_refusal, /, **by_method: View) -> View:
    """The same for anyone: its handlers get no caller. Without any, it is a 404 in JSON."""

    def view(request: HttpRequest, **path_arguments: str) -> HttpResponseBase:
        try:
            with outages.refusing():
                if visit_of(request) and (verdict := recheck_reply(request)):
                    return verdict
                if handler := by_method.get(request.method or ""):
                    response = handler(request, **path_arguments)
                else:
                    response = _methods_reply(request, ", ".join(by_method), wording)
        except Refusal as refusal:
            response = refusal_reply(refusal, wording)
        except Exception as error:
            response = _fault_reply(request, error, wording)
        allow_origin(request, response)
        return response

    vars(view).update(unbroken_handlers=by_method)
    # `identify` checks the sign-in and CSRF, and answers in JSON.
    return on(ORDINARY)(non_atomic_requests(login_not_required(csrf_exempt(view))))


def _fault_reply(request: HttpRequest, error: Exception, wording: Wording) -> HttpResponseBase:
    if isinstance(error, UNREADABLE):
        return refusal_reply(BadRequest(f"The request cannot be read: {error}"), wording)
    # Django logs it and tells the project's error reporting; only its HTML page is replaced.
    page = response_for_exception(request, error)
    if page.status_code != 500:
        return page
    return refusal_reply(Refusal(500, "internal", "The server failed. Its log says why."), wording)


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


def allow_origin(request: HttpRequest, response: HttpResponseBase) -> None:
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
