"""The endpoints that list, read, rename and delete conversations."""

from typing import Any
from uuid import UUID

import msgspec
from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse
from django.urls import path

from ..models import Conversation
from ..runtime import worker
from ..store import access, conversations, db, log
from ..store.access import Caller
from .bodies import json_body
from .endpoint import endpoint, json_reply


class _Rename(msgspec.Struct):
    title: str


def summary(conversation: Conversation) -> dict[str, Any]:
    return {
        "id": str(conversation.id),
        "title": conversation.title,
        "createdAt": conversation.created_at.isoformat(),
        "updatedAt": conversation.updated_at.isoformat(),
    }


def whole(caller: Caller, conversation_id: UUID) -> dict[str, Any]:
    conversation = access.conversation(caller, conversation_id)
    sessions = conversation.sessions.defer("text", "notes").order_by("number")
    return {**summary(conversation), "sessions": [log.snapshot(session) for session in sessions]}


async def list_page(request: HttpRequest, caller: Caller) -> HttpResponse:
    query, before = request.GET.get("q", ""), request.GET.get("before", "")
    page = await db.read_long(lambda: conversations.page(access.listed(caller), query, before))
    return json_reply({"conversations": [summary(each) for each in page.conversations], "next": page.next})


async def read(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    return json_reply(await db.read_long(whole, caller, access.parse_id(conversation_id, "conversation")))


def _writable(caller: Caller, conversation_id: str) -> Conversation:
    return access.conversation(caller, access.parse_id(conversation_id, "conversation"), "write")


async def rename(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    conversation = await sync_to_async(_writable)(caller, conversation_id)
    renamed = await db.write(conversations.rename, conversation, json_body(request, _Rename).title)
    worker.current().hints.tell("owner", conversation.owner_id)
    return json_reply(summary(renamed))


async def delete(request: HttpRequest, caller: Caller, conversation_id: str) -> HttpResponse:
    conversation = await sync_to_async(_writable)(caller, conversation_id)
    await db.write(conversations.hide, parsed := conversation.id, caller.name)
    hints = worker.current().hints
    hints.tell("owner", conversation.owner_id)
    hints.tell("pending", parsed)
    hints.tell("deleted", parsed)
    return HttpResponse(status=204)


urlpatterns = [
    path("conversations", endpoint(GET=list_page), name="conversations"),
    path(
        "conversations/<conversation_id>",
        endpoint(GET=read, PATCH=rename, DELETE=delete),
        name="conversation",
    ),
]
