"""The core endpoints: create, stream, cancel, snapshot and approve."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any
from uuid import UUID

import msgspec
from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from msgspec import UNSET, UnsetType

from ..errors import BadRequest, Refusal
from ..models import Session
from ..protocol.events import PING_FRAME, Record
from ..protocol.phases import Phase
from ..runtime import worker
from ..store import access, db, decisions, intake, log
from ..store.access import Caller
from ..store.create import earlier
from ..store.decisions import REASON_LIMIT
from ..store.intake import Ask
from .bodies import json_body
from .callers import GUEST_KEY_LENGTH, guest_secret, remember_for_guest
from .endpoint import count_stream, endpoint, json_reply, public_endpoint, stream_reply

CURSOR_DIGITS = 20  # beyond any log; Python refuses to read thousands

Reason = Annotated[str, msgspec.Meta(max_length=REASON_LIMIT)]


class _Create(msgspec.Struct, rename="camel"):
    prompt: Any = None
    conversation_id: str | None = None
    parent_id: str | UnsetType | None = UNSET
    model: str | None = None
    assistant: str | None = None
    data: dict[str, Any] | None = None
    when_busy: intake.WhenBusy | None = None
    continues: str | None = None
    # Unknown fields are ignored, but to ignore these would silently lose the conversation's history.
    misspelt_conversation: Any = msgspec.field(name="conversation_id", default=None)
    misspelt_parent: Any = msgspec.field(name="parent_id", default=None)

    def __post_init__(self) -> None:
        if self.misspelt_conversation or self.misspelt_parent:
            raise BadRequest("The fields are spelt conversationId and parentId.")


class DecisionBody(msgspec.Struct):
    approved: bool
    reason: Reason | None = None


class _Input(msgspec.Struct):
    value: Any


async def start(request: HttpRequest, ask: Ask) -> Session:
    """Start a session for an HTTP caller, under their `Idempotency-Key` if they sent one."""
    caller = ask.caller
    if key := request.META.get("HTTP_IDEMPOTENCY_KEY", "").strip():
        short = not caller.user and len(key) < GUEST_KEY_LENGTH
        whose = f"guest {await db.read(guest_secret, request)}" if short else f"user {caller.owner_id}"
        ask.idempotency_key = f"{whose}\n{key}"
    try:
        session = await worker.current().create(await sync_to_async(intake.prepare)(ask, request))
    except Refusal:
        # Whatever refuses it now, such as a full worker or a budget, an earlier try may have created it.
        if not (ask.idempotency_key and (repeated := await db.read(earlier, ask))):
            raise
        session = repeated
    if not caller.user:
        await db.read(remember_for_guest, request, session.conversation_id)
    return session


async def create(request: HttpRequest, caller: Caller) -> HttpResponse:
    body = json_body(request, _Create)
    ask = Ask(
        caller=caller,
        prompt=body.prompt,
        conversation_id=access.optional_id(body.conversation_id, "conversation"),
        parent_id=body.parent_id
        if body.parent_id is UNSET
        else access.optional_id(body.parent_id, "parent session"),
        model=body.model,
        assistant=body.assistant,
        data=body.data,
        when_busy=body.when_busy or "refuse",
        continues=access.optional_id(body.continues, "session"),
    )
    session = await start(request, ask)
    return json_reply({"id": session.id, "conversationId": session.conversation_id}, 201)


async def snapshot(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    session = await sync_to_async(access.session)(caller, access.parse_id(session_id))
    return json_reply(await db.read(log.snapshot, session))


async def stop(caller: Caller, session_id: UUID) -> Phase:
    await sync_to_async(access.require_session)(caller, session_id, "write")
    return await worker.current().cancel(session_id, caller.name)


async def cancel(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    return json_reply({"phase": await stop(caller, access.parse_id(session_id))}, 202)


async def approve(request: HttpRequest, caller: Caller, session_id: str, call_id: str) -> HttpResponse:
    session, body = access.parse_id(session_id), json_body(request, DecisionBody)
    verdict = await sync_to_async(decisions.verdict)(
        caller, session, call_id, body.approved, body.reason or ""
    )
    await worker.current().decide(verdict)
    return json_reply({"approved": body.approved}, 202)


async def answer_question(
    request: HttpRequest, caller: Caller, session_id: str, request_id: str
) -> HttpResponse:
    session, value = access.parse_id(session_id), json_body(request, _Input).value
    await worker.current().decide(await sync_to_async(decisions.reply)(caller, session, request_id, value))
    return json_reply({"value": value}, 202)


async def stream(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponseBase:
    await sync_to_async(access.require_session)(caller, session := access.parse_id(session_id))
    cursor = max(
        whole_number("after", request.GET.get("after", "0")),
        whole_number("Last-Event-ID", request.META.get("HTTP_LAST_EVENT_ID") or "0"),
    )
    batches = await worker.current().tails.open(session, cursor)
    if not batches:
        return HttpResponse(status=204)
    await count_stream(request, caller)
    return stream_reply(request, _frames(batches))


def whole_number(name: str, text: str) -> int:
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit()):
        raise BadRequest(f"{name} must be a whole number.", "bad_cursor")
    return int(digits.lstrip("0")[:CURSOR_DIGITS] or "0")


async def _frames(batches: AsyncGenerator[list[Record]]) -> AsyncGenerator[bytes]:
    async with contextlib.aclosing(batches):
        async for records in batches:
            yield ("".join([record.frame for record in records]) or PING_FRAME).encode()


sessions_view = endpoint(POST=create)
session_view = endpoint(GET=snapshot, DELETE=cancel)
stream_view = endpoint(GET=stream)
input_view = endpoint(POST=answer_question)
approval_view = endpoint(POST=approve)
unknown_view = public_endpoint()
