"""The chat page, and the pieces of it that its scripts fetch."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render

from ...errors import BadRequest, NotFound
from ...models import UsageRecord
from ...protocol.events import ToolApproval
from ...store import access, log
from ...store.access import Caller
from ...store.branches import Tree
from ..endpoint import json_reply
from . import context, places, turns
from .access import conversation_of, page_view

MOST_ROWS = 300


def _session_id(request: HttpRequest, name: str) -> UUID | None:
    return access.parse_id(request.GET[name]) if request.GET.get(name) else None


@page_view
def chat(request: HttpRequest, caller: Caller, conversation_id: str = "") -> HttpResponse:
    shown = context.chat(request, caller) | {"account": context.account(caller.user)}
    if conversation_id:
        try:
            shown |= turns.latest(
                request, caller, conversation_of(caller, conversation_id), _session_id(request, "branch")
            )
        except NotFound:
            return render(request, "sessions_app/page.html", shown | {"missing": True}, status=404)
    return render(request, "sessions_app/page.html", shown)


@page_view
def conversation_list(request: HttpRequest, caller: Caller) -> HttpResponse:
    """A page of rows, or as many as the sidebar shows (`rows`). An embedded chat sends its `data`."""
    asked = request.GET
    try:
        rows = min(int(asked.get("rows", "0")), MOST_ROWS)
    except ValueError:
        raise BadRequest("rows must be a whole number.") from None
    embedding = places.embedding(request, asked.get("assistant"), asked["data"]) if "data" in asked else None
    found = context.listing(caller, embedding, asked.get("q", ""), asked.get("before", ""), rows)
    return render(request, "sessions_app/list.html", found)


@page_view
def thread(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    """The turns `until` a session, or else the last of the `branch` through one.

    The page says which turns it has (`have`), and the newest that it has heard of (`newest`):
    a newer one was asked for elsewhere, and is shown whatever its branch.
    """
    conversation = conversation_of(caller, conversation_id)
    tree = Tree(conversation.id)
    overtaken = request.GET.get("newest") not in (None, "", str(tree.newest.id))
    last = (
        _session_id(request, "until") or tree.leaf(None if overtaken else _session_id(request, "branch")).id
    )
    have = request.GET.get("have", "").split(",")
    return render(
        request, "sessions_app/thread.html", turns.ending_at(request, caller, conversation, tree, last, have)
    )


@page_view
def details(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    parsed = access.parse_id(session_id)
    access.require_session(caller, parsed)
    if not (usage := UsageRecord.objects.filter(session_id=parsed).first()):
        raise NotFound("ended session")
    first_token = None if usage.first_token_ms is None else usage.first_token_ms / 1000
    shown = {"usage": usage, "seconds": usage.duration_ms / 1000, "first_token": first_token}
    return render(request, "sessions_app/details.html", shown)


@page_view
def confirm_caller(request: HttpRequest, caller: Caller) -> HttpResponse:
    """A CSRF token that is valid now, unless the page is for someone else: then any request is refused."""
    return json_reply({"csrfToken": get_token(request)})


@page_view
def approvers(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    """For each permission that the calls need, its name for people and whether the caller has it."""
    conversation = access.require_session(caller, parsed := access.parse_id(session_id))
    asked = (record.event for record in log.of_type(parsed, "tool_approval"))
    needed = {call.approver for call in asked if isinstance(call, ToolApproval)} - {""}
    return json_reply(
        {
            each: {
                "label": access.permission_name(each) or each,
                "mayDecide": access.may_decide(caller, conversation, each),
            }
            for each in needed
        }
    )


@page_view
def approvals(request: HttpRequest, caller: Caller) -> HttpResponse:
    return render(request, "sessions_app/approvals.html", context.approvals(caller))
