"""Create, retrieve and cancel."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Literal

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import BadRequest, Refusal
from ....protocol.text import clean
from ....runtime import worker
from ....store import db
from ....store.access import Caller
from ....store.intake import Ask
from ...endpoint import count_stream, endpoint, json_reply, stream_reply
from ...sessions import Reason, start, stop, whole_number
from ..following import follow
from ..requests import Content, Unsupported, Verdict, body_of, decide, prompt_of, refuse_instructions
from . import stored
from .encoder import ResponseEncoder, id_of
from .items import APPROVAL_PREFIX

CANCEL_SECONDS = 5  # how long a cancel waits to report `cancelled`
# These concern billing, caches and what is echoed, and leave the answer as it is.
IGNORED = {
    "include",
    "metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "stream_options",
    "user",
}
DEFAULTS = {
    "parallel_tool_calls": True,
    "store": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "truncation": "disabled",
}


class _InputItem(msgspec.Struct):
    type: Literal["message", "mcp_approval_response"] = "message"
    role: str = ""
    content: str | list[Content] = ""
    approval_request_id: str = ""
    approve: bool | None = None
    reason: Reason | None = None


class _Create(msgspec.Struct):
    input: str | list[_InputItem] = ""
    model: str | None = None
    previous_response_id: str | None = None
    background: bool | None = None
    stream: bool | None = None


async def create(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    body = body_of(request, _Create, IGNORED, DEFAULTS)
    items = [_InputItem(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    refuse_instructions(item.role for item in items)
    if body.stream or not body.background:
        await count_stream(request, caller)
    if items and all(item.type == "mcp_approval_response" for item in items):
        encoder = await _decide(caller, body.previous_response_id, items)
    else:
        encoder = await _ask(request, caller, body, items)
    if body.stream:
        return stream_reply(request, await follow(encoder))
    if not body.background:
        encoder.mute()
        await _read_to_end(await follow(encoder))
    return json_reply(encoder.response())


async def _ask(
    request: HttpRequest, caller: Caller, body: _Create, items: list[_InputItem]
) -> ResponseEncoder:
    if [(item.type, item.role) for item in items] not in ([], [("message", "user")]):
        advice = "Send one user message, and name the history with `previous_response_id`."
        raise Unsupported("earlier messages in `input`", advice)
    previous_id = body.previous_response_id or ""
    parent = (await db.read(stored.locate, caller, previous_id))[0] if previous_id else None
    new = Ask(
        caller=caller,
        prompt=prompt_of(items[0].content if items else ""),
        model=body.model,
        conversation_id=parent.conversation_id if parent else None,
        parent_id=parent.id if parent else None,
        client_key=previous_id,
    )
    session = await start(request, new)
    if session.id == new.id:
        return ResponseEncoder(session)
    return await db.read(stored.at_start, caller, id_of(session))


async def _decide(caller: Caller, previous_id: str | None, items: list[_InputItem]) -> ResponseEncoder:
    if not previous_id:
        raise BadRequest("An `mcp_approval_response` needs the `previous_response_id` that asked for it.")
    previous = await db.read_long(stored.so_far, caller, previous_id)
    if not previous.waiting:
        raise BadRequest("The previous response has not ended with a request for approval.")
    asked = {APPROVAL_PREFIX + call.tool_call_id: call.tool_call_id for call in previous.open_calls}
    if {item.approval_request_id for item in items} != asked.keys() or any(i.approve is None for i in items):
        raise BadRequest(f"Send an `approve` for each of these requests, and no other: {', '.join(asked)}.")
    verdicts = [Verdict(asked[item.approval_request_id], bool(item.approve), item.reason) for item in items]
    await decide(caller, previous.session.id, verdicts)
    return previous.successor()


async def retrieve(request: HttpRequest, caller: Caller, response_id: str) -> HttpResponseBase:
    if request.GET.get("stream", "").lower() != "true":
        return await _as_it_is(caller, response_id)
    encoder = await db.read(stored.at_start, caller, response_id)
    if (cursor := request.GET.get("starting_after")) is not None:
        encoder.starting_after = whole_number("starting_after", cursor)
    await count_stream(request, caller)
    return stream_reply(request, await follow(encoder))


async def cancel(request: HttpRequest, caller: Caller, response_id: str) -> HttpResponse:
    encoder = await db.read(stored.so_far, caller, response_id)
    if encoder.over:
        return json_reply(encoder.response())
    running = worker.current()
    await stop(caller, encoder.session.id)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CANCEL_SECONDS):
            if batches := await running.tails.open(encoder.session.id, encoder.cursor):
                await _read_to_end(batches)
    return await _as_it_is(caller, response_id)


async def _as_it_is(caller: Caller, response_id: str) -> HttpResponse:
    return json_reply((await db.read_long(stored.so_far, caller, response_id)).response())


async def _read_to_end(stream: AsyncGenerator[object]) -> None:
    async with contextlib.aclosing(stream):
        async for _ in stream:
            pass


def _as_api_error(refusal: Refusal) -> HttpResponse:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    error = {"message": clean(refusal.message), "type": kind, "param": None, "code": refusal.code}
    return json_reply({"error": error}, refusal.status)


urlpatterns = [
    path("v1/responses", endpoint(_as_api_error, POST=create), name="responses"),
    path("v1/responses/<response_id>", endpoint(_as_api_error, GET=retrieve)),
    path("v1/responses/<response_id>/cancel", endpoint(_as_api_error, POST=cancel)),
]
