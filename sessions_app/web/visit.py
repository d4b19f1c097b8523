"""What a view, on its thread, shares with the handler on the event loop."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse

from ..errors import Refusal
from ..runtime.worker import Worker
from ..store.access import Caller
from .callers import identify
from .credentials import Credential

KEY = "unbroken.visit"  # in the ASGI scope
NOT_SET_UP = (
    "Unbroken needs an ASGI server, not WSGI, and 'from sessions_app.asgi import get_asgi_application'"
    " in asgi.py."
)

Check = Callable[[HttpRequest, Caller], object]  # raises a `Refusal` if that caller may not go on
Who = Callable[[HttpRequest], Caller]


class Permit(NamedTuple):
    """Why a response may go on after its view has returned."""

    caller: Caller
    credential: Credential | None
    check: Check | None
    # What ends the body if the permit is revoked. With None it is broken off, and so never looks whole.
    last_words: Callable[[], bytes] | None
    who: Who = identify


@dataclass
class Visit:
    worker: Worker
    answering: bool = False
    permit: Permit | None = None
    # Set on a request that only repeats another's credentials. It answers in place of the view.
    recheck: Callable[[HttpRequest], HttpResponse] | None = None
    # Done once the response is over, however it ends. A view that adds a callback later has it run at once.
    ended: Future[None] = field(default_factory=Future)


def visit_of(request: HttpRequest) -> Visit | None:
    """None under Django's test clients, which reach the views with no server."""
    if visit := getattr(request, "scope", {}).get(KEY):
        return visit  # type: ignore[no-any-return]
    if hasattr(request, "_dont_enforce_csrf_checks"):  # their only mark on a request
        return None
    raise Refusal(500, "not_set_up", NOT_SET_UP)


def recheck_reply(request: HttpRequest) -> HttpResponse | None:
    """Each view whose response can stay open must first return this, if there is one."""
    visit: Visit | None = getattr(request, "scope", {}).get(KEY)
    return visit.recheck(request) if visit and visit.recheck else None


def worker_of(request: HttpRequest) -> Worker | None:
    visit = visit_of(request)
    return visit.worker if visit else None
