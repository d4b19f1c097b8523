"""The endpoints that list, read, rename and delete conversations."""

from itertools import chain
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ..models import Conversation
from ..runtime.from_threads import hint
from ..store import access, conversations, log
from ..store.access import Caller
from .bodies import json_body
from .endpoint import endpoint, json_reply
from .pieces import json_array, large_json
from .routes import SLOW, on


class _Rename(msgspec.Struct):
    title: str


def summary(conversation: Conversation) -> dict[str, Any]:
    return {
        "id": str(conversation.id),
        "title": conversation.title,
        "createdAt": conversation.created_at.isoformat(),
        "updatedAt": conversation.updated_at.isoformat(),
    }


@on(SLOW)
def list_page(request: HttpRequest, caller: Caller) -> HttpResponse:
    query, before = request.GET.get("q", ""), request.GET.get("before", "")
    page = conversations.page(access.listed(caller), query, before)
    return json_reply({"conversations": [summary(each) for each in page.conversations], "next": page.next})


@on(SLOW)
def read(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponseBase:
    conversation = access.conversation(caller, access.parse_id(conversation_id, "conversation"))
    session_ids = list(conversation.sessions.order_by("number").values_list("id", flat=True))
    head = msgspec.json.encode(summary(conversation)).removesuffix(b"}") + b',"sessions":'
    pieces = chain([head], json_array(map(log.snapshot, log.sessions(session_ids))), [b"}"])
    return large_json(request, caller, pieces, lambda _, again: access.conversation(again, conversation.id))


def _writable(caller: Caller, conversation_id: str) -> Conversation:
    return access.conversation(caller, access.parse_id(conversation_id, "conversation"), "write")


def rename(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    conversation = _writable(caller, conversation_id)
    renamed = conversations.rename(conversation, json_body(request, _Rename).title)
    hint("owner", conversation.owner_id)
    return json_reply(summary(renamed))


def delete(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    conversation = _writable(caller, conversation_id)
    conversations.hide(conversation.id, caller.name)
    hint("owner", conversation.owner_id)
    hint("work", conversation.id)
    hint("deleted", conversation.id)
    return HttpResponse(status=204)


urlpatterns = [
    path("conversations", endpoint(GET=list_page), name="conversations"),
    path(
        "conversations/<conversation_id>",
        endpoint(GET=read, PATCH=rename, DELETE=delete),
        name="conversation",
    ),
]
