"""Create, retrieve and cancel."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any, Literal

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....conf import config
from ....errors import BadRequest, Refusal
from ....protocol.text import clean
from ....store import access
from ....store.access import Caller
from ....store.intake import Ask
from ...endpoint import endpoint, json_reply
from ...routes import URGENT, on
from ...sessions import Reason, may_read, start, stop, whole_number
from ...waiting import JSON_PING, count_stream, late_json
from ..calls import Call
from ..following import REVOKED, follow, stream_of
from ..requests import Content, Reply, Unsupported, Verdict, body_of, decide, prompt_of, refuse_instructions
from . import stored
from .encoder import ResponseEncoder, id_of
from .items import APPROVAL_PREFIX

CANCEL_SECONDS = 5  # how long a cancel waits to report `cancelled`
# These concern billing, caches and what is echoed, and leave the answer as it is.
IGNORED = {
    "include",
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
    type: Literal["message", "mcp_approval_response", "function_call_output"] = "message"
    role: str = ""
    content: str | list[Content] = ""
    approval_request_id: str = ""
    approve: bool | None = None
    reason: Reason | None = None
    call_id: str = ""
    output: str = ""

    @property
    def replies_to(self) -> str:
        return self.call_id if self.type == "function_call_output" else self.approval_request_id


class _Create(msgspec.Struct):
    input: str | list[_InputItem] = ""
    model: str | None = None
    assistant: str | None = None
    metadata: dict[str, Any] | None = None  # the assistant's data
    previous_response_id: str | None = None
    background: bool | None = None
    stream: bool | None = None


def create(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    body = body_of(request, _Create, IGNORED, DEFAULTS)
    items = [_InputItem(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    refuse_instructions(item.role for item in items)
    if body.stream or not body.background:
        count_stream(request, caller)
    if items and all(item.type != "message" for item in items):
        encoder = _decide(caller, body.previous_response_id, items)
    else:
        encoder = _ask(request, caller, body, items)
    if body.stream:
        return stream_of(request, caller, encoder)
    if body.background:
        return json_reply(encoder.response())
    encoder.mute()
    return _when_over(request, caller, encoder, follow(encoder))


def _when_over(
    request: HttpRequest,
    caller: Caller,
    encoder: ResponseEncoder,
    frames: AsyncGenerator[bytes],
    seconds: float | None = None,
) -> HttpResponseBase:
    """The response as one document, once its frames have ended or the time is up."""

    async def read() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), contextlib.aclosing(frames):
                async for _ in frames:
                    pass

    async def pieces() -> AsyncGenerator[bytes]:
        reading = asyncio.create_task(read())
        try:
            while not (await asyncio.wait([reading], timeout=config().ping_seconds))[0]:
                yield JSON_PING
            reading.result()
            yield msgspec.json.encode(encoder.response())
        finally:
            reading.cancel()

    def last_words() -> bytes:
        encoder.lose(REVOKED)
        return msgspec.json.encode(encoder.response() | {"output": []})

    return late_json(request, caller, pieces(), may_read(encoder.session.id), last_words)


def _ask(request: HttpRequest, caller: Caller, body: _Create, items: list[_InputItem]) -> ResponseEncoder:
    if [(item.type, item.role) for item in items] not in ([], [("message", "user")]):
        advice = "Send one user message, and name the history with `previous_response_id`."
        raise Unsupported("earlier messages in `input`", advice)
    previous_id = body.previous_response_id or ""
    parent = (stored.locate(caller, previous_id))[0] if previous_id else None
    new = Ask(
        caller=caller,
        prompt=prompt_of(items[0].content if items else ""),
        model=body.model,
        assistant=body.assistant,
        data=body.metadata,
        conversation_id=parent.conversation_id if parent else None,
        parent_id=parent.id if parent else None,
        client_key=previous_id,
    )
    session = start(request, new)
    if session.id == new.id:
        return ResponseEncoder(session)
    return stored.to_stream(caller, id_of(session))


def _decide(caller: Caller, previous_id: str | None, items: list[_InputItem]) -> ResponseEncoder:
    if not previous_id:
        raise BadRequest(f"An `{items[0].type}` needs the `previous_response_id` that asked for it.")
    previous = stored.so_far(caller, previous_id)
    if not previous.waiting:
        raise BadRequest("The previous response has not ended with a request for approval, or a question.")
    asked = {call.id if call.is_question else APPROVAL_PREFIX + call.id: call for call in previous.asked}
    replies = [_reply(item, call) for item in items if (call := asked.get(item.replies_to))]
    if {item.replies_to for item in items} != asked.keys() or None in replies:
        wanted = (
            "an `output` or an `approve`"
            if any(call.is_question for call in previous.asked)
            else "an `approve`"
        )
        raise BadRequest(f"Send {wanted} for each of these requests, and no other: {', '.join(asked)}.")
    decide(caller, previous.session.id, filter(None, replies))
    return previous.successor()


def _reply(item: _InputItem, call: Call) -> Verdict | Reply | None:
    if not call.is_question:
        return None if item.approve is None else Verdict(call.id, item.approve, item.reason)
    # An output is always text. Where the question wants anything else, it is that value's JSON.
    if call.input["schema"].get("type") != "string":
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return Reply(call.id, msgspec.json.decode(item.output))
    return Reply(call.id, item.output)


def retrieve(request: HttpRequest, caller: Caller, response_id: str) -> HttpResponseBase:
    if request.GET.get("stream", "").lower() != "true":
        return json_reply(stored.so_far(caller, response_id).response())
    cursor = request.GET.get("starting_after")
    starting_after = -1 if cursor is None else whole_number("starting_after", cursor)
    encoder = stored.to_stream(caller, response_id, starting_after)
    count_stream(request, caller)
    return stream_of(request, caller, encoder)


@on(URGENT)
def cancel(request: HttpRequest, caller: Caller, response_id: str) -> HttpResponseBase:
    encoder = stored.so_far(caller, response_id)
    if encoder.over:
        access.require_session(caller, encoder.session.id, "write")
        return json_reply(encoder.response())
    stop(caller, encoder.session.id)
    return _when_over(request, caller, encoder, follow(encoder), CANCEL_SECONDS)


def _as_api_error(refusal: Refusal) -> HttpResponse:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    error = {"message": clean(refusal.message), "type": kind, "param": None, "code": refusal.code}
    return json_reply({"error": error}, refusal.status)


urlpatterns = [
    path("v1/responses", endpoint(_as_api_error, POST=create), name="responses"),
    path("v1/responses/<response_id>", endpoint(_as_api_error, GET=retrieve)),
    path("v1/responses/<response_id>/cancel", endpoint(_as_api_error, POST=cancel)),
]
