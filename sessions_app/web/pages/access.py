"""Who may see a page, and how a page says no."""

import functools
from collections.abc import Callable

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from ...errors import Refusal, Unavailable
from ...models import Conversation
from ...store import access, outages
from ...store.access import Caller
from ..callers import PAGE_HEADER, visitor
from ..endpoint import refusal_reply
from ..routes import SLOW, on
from ..visit import recheck_reply, visit_of
from .policy import content_security_policy

View = Callable[..., HttpResponseBase]


def conversation_of(caller: Caller, conversation_id: object) -> Conversation:
    return access.conversation(caller, access.parse_id(conversation_id, "conversation"))


def page_view(handler: View) -> View:
    """A view from `handler(request, caller, **path_arguments)`, for a whole page or a piece of one."""

    @functools.wraps(handler)
    def view(request: HttpRequest, **path_arguments: str) -> HttpResponseBase:
        try:
            visit_of(request)  # refuses if the project is not set up
            response = recheck_reply(request) or handler(request, visitor(request), **path_arguments)
        except Refusal as refusal:
            response = _refuse(request, refusal)
        except Exception as error:
            if not outages.is_outage(error):
                raise
            outages.recover_from(error)
            response = _refuse(request, Unavailable())
        response["Content-Security-Policy"] = content_security_policy()
        response["X-DNS-Prefetch-Control"] = "off"  # or a link in an answer could leak through its host name
        return response

    return on(SLOW)(non_atomic_requests(login_not_required(require_safe(never_cache(view)))))


def _refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if PAGE_HEADER in request.META:
        return refusal_reply(refusal)
    if refusal.status == 401:
        return redirect_to_login(request.get_full_path())
    response = render(request, "sessions_app/refused.html", {"refusal": refusal}, status=refusal.status)
    if refusal.retry_after:
        response["Retry-After"] = refusal.retry_after
    return response
