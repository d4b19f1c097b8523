"""Create, retrieve and cancel."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....conf import config
from ....errors import BadRequest, Refusal
from ....protocol.text import clean
from ....store import access, chats
from ....store.access import Caller
from ....store.intake import Ask
from ...bodies import converted, json_body
from ...endpoint import endpoint, json_reply
from ...files import read as read_file
from ...routes import URGENT, on
from ...sessions import may_read, start, stop, whole_number
from ...waiting import JSON_PING, count_stream, late_json
from ..encoder import Json
from ..following import REVOKED, follow, stream_of
from ..prompts import prompt_of
from ..replies import Output, Reply, conclude, decide
from . import files, stored
from .encoder import ResponseEncoder, id_of
from .fields import Create, extra_fields
from .inputs import Input

CANCEL_SECONDS = 5  # how long a cancel waits to report `cancelled`


def create(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    fields = json_body(request, Json)
    body = converted(fields, Create)
    data = extra_fields(fields) | (body.metadata or {})
    given = Input(body.input)
    if body.stream or not body.background:
        count_stream(request, caller)
    if given.replies and not given.said:
        encoder = _decide(caller, body, given)
    else:
        encoder = _ask(request, caller, body, given, data)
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


def _ask(request: HttpRequest, caller: Caller, body: Create, given: Input, data: Json) -> ResponseEncoder:
    previous = _previous(caller, body, given) if given.replies else None
    previous_id = body.previous_response_id or ""
    parent_id = previous_id or (given.last_session_id and id_of(given.last_session_id))
    parent = stored.locate(caller, parent_id)[0] if parent_id else None
    known = (
        {link.id for link in chats.links(parent.conversation_id)} if parent and given.last_session_id else ()
    )
    inherited = parent.asked.front_end.history if parent else ""
    prompt = prompt_of(request, caller, given.content())
    new = Ask(
        caller=caller,
        prompt=prompt.text,
        files=prompt.files,
        model=body.model,
        assistant=body.assistant,
        data=data,
        front_end=body.front_end(given, given.history_beyond(known) or inherited),
        conversation_id=parent.conversation_id if parent else None,
        parent_id=parent.id if parent else None,
        client_key=previous_id,
    )
    if previous:
        replies = _replies(previous, given).values()
        conclude(caller, previous.session.id, [each for each in replies if isinstance(each, Output)])
    session = start(request, new)
    if session.id == new.id:
        return ResponseEncoder(session)
    return stored.to_stream(caller, id_of(session.id))


def _previous(caller: Caller, body: Create, given: Input) -> ResponseEncoder | None:
    """The response that the input's replies are for."""
    if body.previous_response_id:
        return stored.so_far(caller, body.previous_response_id)
    if given.last_session_id:
        return stored.asking(caller, given.last_session_id, given.replies[-1].replies_to)
    return None


def _replies(previous: ResponseEncoder, given: Input) -> dict[str, Reply | None]:
    asked = {call.id: call for call in previous.asked}
    return {
        item.replies_to: item.reply(asked[item.replies_to]) if item.replies_to in asked else None
        for item in given.replies
    }


def _decide(caller: Caller, body: Create, given: Input) -> ResponseEncoder:
    if not (previous := _previous(caller, body, given)):
        wanted = "the `previous_response_id` that asked for it, or that response's items before it"
        raise BadRequest(f"An `{given.replies[0].type}` needs {wanted}.")
    if not previous.waiting:
        raise BadRequest("The previous response has not ended with a request for approval, or a call.")
    replies = _replies(previous, given)
    if replies.keys() != {call.id for call in previous.asked} or None in replies.values():
        wanted = ", ".join(
            f"{'an `output`' if call.client_answers else 'an `approve`'} for {call.id}"
            for call in previous.asked
        )
        raise BadRequest(f"Send one reply for each of these requests, and no other: {wanted}.")
    decide(caller, previous.session.id, filter(None, replies.values()))
    return previous.successor()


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
    path("v1/files", endpoint(_as_api_error, POST=files.upload)),
    path("v1/files/<file_id>/content", endpoint(_as_api_error, GET=read_file)),
]
