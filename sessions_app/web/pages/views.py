"""The chat page, and the pieces of it that htmx swaps."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ...errors import BadRequest, NotFound
from ...models import UsageRecord
from ...store import access
from ...store.access import Caller
from ...store.branches import Tree
from . import context
from .access import conversation_of, page_view

MOST_PAGES = 20


def _session_id(request: HttpRequest, name: str) -> UUID | None:
    return access.parse_id(request.GET[name]) if request.GET.get(name) else None


@page_view
def chat(request: HttpRequest, caller: Caller, conversation_id: str = "") -> HttpResponse:
    shown = context.chat(request, caller)
    if conversation_id:
        try:
            shown |= context.thread(conversation_of(caller, conversation_id), _session_id(request, "branch"))
        except NotFound:
            return render(request, "sessions_app/page.html", shown | {"missing": True}, status=404)
    return render(request, "sessions_app/page.html", shown)


@page_view
def conversation_list(request: HttpRequest, caller: Caller) -> HttpResponse:
    try:
        pages = min(int(request.GET.get("pages", "1")), MOST_PAGES)
    except ValueError:
        raise BadRequest("pages must be a whole number.") from None
    found = context.listing(request, caller, request.GET.get("q", ""), request.GET.get("before", ""), pages)
    return render(request, "sessions_app/list.html", found)


@page_view
def thread(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    """The turns `until` a session, or else the last of the `branch` through one.

    The page says which turns it has (`have`), and the newest that it has heard of (`newest`):
    a newer one was asked for elsewhere, and is shown whatever its branch.
    """
    conversation = conversation_of(caller, conversation_id)
    tree = Tree(conversation)
    overtaken = request.GET.get("newest") not in (None, "", str(tree.newest.id))
    last = (
        _session_id(request, "until") or tree.leaf(None if overtaken else _session_id(request, "branch")).id
    )
    have = request.GET.get("have", "").split(",")
    return render(request, "sessions_app/thread.html", context.turns(conversation, tree, last, have))


@page_view
def details(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    parsed = access.parse_id(session_id)
    access.require_session(caller, parsed)
    if not (usage := UsageRecord.objects.filter(session_id=parsed).first()):
        raise NotFound("ended session")
    first_token = None if usage.first_token_ms is None else usage.first_token_ms / 1000
    shown = {"usage": usage, "seconds": usage.duration_ms / 1000, "first_token": first_token}
    return render(request, "sessions_app/details.html", shown)
