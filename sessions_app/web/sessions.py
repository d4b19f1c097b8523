"""The core endpoints: create, stream, cancel, snapshot and approve."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from msgspec import UNSET, UnsetType

from ..errors import BadRequest, Refusal
from ..models import Decision, Session
from ..protocol.events import PING_FRAME
from ..protocol.phases import Phase
from ..runtime import from_threads, worker
from ..runtime.follow import checked_extent
from ..store import access, db, decisions, feedback, intake, log
from ..store.access import Caller
from ..store.create import earlier
from ..store.decisions import REASON_LIMIT
from ..store.intake import Ask
from .bodies import json_body
from .callers import GUEST_KEY_LENGTH, guest_secret, marked, remember_for_guest
from .endpoint import endpoint, json_reply, public_endpoint
from .routes import URGENT, on
from .visit import Check, visit_of, worker_of
from .waiting import count_stream, late_json, stream_reply

CURSOR_DIGITS = 20  # beyond any log; Python refuses to read thousands
START_SECONDS = 4  # enough for another worker's poll and a synchronous tool's grace
START_CHECK_SECONDS = 0.03

Reason = Annotated[str, msgspec.Meta(max_length=REASON_LIMIT)]


class _Create(msgspec.Struct, rename="camel"):
    prompt: Any = None
    files: list[str] | None = None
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


class _Feedback(msgspec.Struct):
    rating: feedback.Rating | None
    comment: str | None = None


def start(request: HttpRequest, ask: Ask) -> Session:
    """Start a session for an HTTP caller, under their `Idempotency-Key` if they sent one."""
    caller = ask.caller = marked(request, ask.caller)
    if key := request.META.get("HTTP_IDEMPOTENCY_KEY", "").strip():
        short = not caller.user and len(key) < GUEST_KEY_LENGTH
        whose = f"guest {guest_secret(request)}" if short else f"user {caller.owner_id}"
        ask.idempotency_key = f"{whose}\n{key}"
    try:
        session = from_threads.start(worker_of(request), intake.prepare(ask, request))
    except Refusal:
        # Whatever refuses it now, such as a full worker or a budget, an earlier try may have created it.
        if not (ask.idempotency_key and (repeated := earlier(ask))):
            raise
        session = repeated
    if not caller.user:
        remember_for_guest(request, session)
    return session


def create(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    body = json_body(request, _Create)
    ask = Ask(
        caller=caller,
        prompt=body.prompt,
        files=[access.parse_id(each, "file") for each in body.files or ()],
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
    session = start(request, ask)
    created = {"id": session.id, "conversationId": session.conversation_id}
    if session.phase == Phase.QUEUED and ask.when_busy == "refuse" and visit_of(request):
        document = msgspec.json.encode(created)
        body_when_started = _when_started(session.id, document)
        return late_json(request, caller, body_when_started, may_read(session.id), lambda: document, 201)
    return json_reply(created, 201)


async def _when_started(session_id: UUID, document: bytes) -> AsyncGenerator[bytes]:
    """A client that did not ask for a queue expects the answer that gave way to have ended."""
    queued = Session.objects.filter(id=session_id, phase=Phase.QUEUED)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            while await db.read_log(queued.exists):
                await asyncio.sleep(START_CHECK_SECONDS)
    yield document


def snapshot(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    session = access.session(caller, access.parse_id(session_id))
    return json_reply(log.snapshot(session))


def stop(caller: Caller, session_id: UUID) -> Phase:
    access.require_session(caller, session_id, "write")
    phase = decisions.cancel(session_id, caller.name)
    from_threads.hint("work", session_id)
    return phase


def decide(decision: Decision) -> None:
    decisions.record(decision)
    from_threads.hint("work", decision.session_id)


def may_read(session_id: UUID) -> Check:
    return lambda request, caller: access.require_session(caller, session_id)


@on(URGENT)
def cancel(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    return json_reply({"phase": stop(caller, access.parse_id(session_id))}, 202)


@on(URGENT)
def approve(request: HttpRequest, caller: Caller, session_id: str, call_id: str) -> HttpResponse:
    session, body = access.parse_id(session_id), json_body(request, DecisionBody)
    verdict = decisions.verdict(caller, session, call_id, body.approved, body.reason or "")
    decide(verdict)
    return json_reply({"approved": body.approved}, 202)


@on(URGENT)
def answer_question(request: HttpRequest, caller: Caller, session_id: str, request_id: str) -> HttpResponse:
    session, value = access.parse_id(session_id), json_body(request, _Input).value
    decide(decisions.reply(caller, session, request_id, value))
    return json_reply({"value": value}, 202)


def rate(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponse:
    session, body = access.parse_id(session_id), json_body(request, _Feedback)
    return json_reply(feedback.give(caller, session, body.rating, body.comment))


def stream(request: HttpRequest, caller: Caller, session_id: str) -> HttpResponseBase:
    access.require_session(caller, session := access.parse_id(session_id))
    cursor = max(
        whole_number("after", request.GET.get("after", "0")),
        whole_number("Last-Event-ID", request.META.get("HTTP_LAST_EVENT_ID") or "0"),
    )
    if not (extent := checked_extent(session, cursor)):
        return HttpResponse(status=204)
    count_stream(request, caller)
    return stream_reply(request, caller, _frames(session, cursor, extent), may_read(session))


def whole_number(name: str, text: str) -> int:
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit()):
        raise BadRequest(f"{name} must be a whole number.", "bad_cursor")
    return int(digits.lstrip("0")[:CURSOR_DIGITS] or "0")


async def _frames(session_id: UUID, cursor: int, extent: log.Extent) -> AsyncGenerator[bytes]:
    async with contextlib.aclosing(worker.current().tails.follow(session_id, cursor, extent)) as batches:
        async for records in batches:
            yield log.frames(records) or PING_FRAME.encode()


sessions_view = endpoint(POST=create)
session_view = endpoint(GET=snapshot, DELETE=cancel)
stream_view = endpoint(GET=stream)
input_view = endpoint(POST=answer_question)
approval_view = endpoint(POST=approve)
feedback_view = endpoint(POST=rate)
unknown_view = public_endpoint()
