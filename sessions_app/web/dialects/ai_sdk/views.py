"""Send, resume, stop, and the messages to show after a reload."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import BadRequest, Refusal
from ....models import Session
from ....protocol.answer import Answer
from ....protocol.phases import LIVE_PHASES
from ....protocol.text import clean
from ....store import chats
from ....store.access import Caller
from ...bodies import converted, json_body
from ...endpoint import endpoint, json_reply
from ...pieces import json_array, large_json
from ...routes import SLOW, on
from ...sessions import may_read
from ...waiting import count_stream
from ..calls import QUESTION_TOOL
from ..chats import Chat, Choice, Message, stop
from ..following import stream_of
from ..items import site_of
from ..prompts import prompt_of, text_of
from ..replies import Declined, Output, Reply, Value, Verdict
from ..requests import Key, Options, data_of
from .encoder import MessageEncoder
from .messages import HeldPart, prompt_message, whole_message


class _Message(msgspec.Struct):
    id: Key
    role: Literal["system", "user", "assistant"]
    parts: list[HeldPart]


class _Send(Options, rename="camel"):
    id: Key
    messages: list[_Message] = []
    message: _Message | None = None  # the last alone, as the SDK's guides send it
    trigger: Literal["submit-message", "regenerate-message"] | None = None
    message_id: str | None = None


def send(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    fields = json_body(request, dict[str, Any])
    body = converted(fields, _Send)
    given = [*body.messages, *filter(None, [body.message])]
    front_end = body.front_end(text_of(each.parts) for each in given if each.role == "system")
    choice = Choice(body.model, body.assistant, data_of(fields, _Send, ignored={"metadata"}), front_end)
    given = [each for each in given if each.role != "system"]
    regenerates = body.trigger == "regenerate-message"
    if not given and not regenerates:
        raise BadRequest("prompt is required", "prompt_required")
    if not given:
        again = Chat(request, caller, body.id).session_named(body.message_id)
        given = [converted(prompt_message(again, site_of(request)), _Message)]
    chat = Chat(request, caller, body.id, [Message(each.id, each.role, not each.parts) for each in given])
    count_stream(request, caller)
    named = (each for each in given if (each.id, each.role) == (body.message_id, "assistant"))
    last = given[-1] if regenerates else next(named, given[-1])
    if last.role == "assistant":
        session, answer = chat.answer(chat.session_of(Message(last.id, last.role)))
        chat.reply(session.id, answer, _replies(last))
        return _reply(request, caller, session, answer, last.parts)
    # An edit or a regenerate may be meant twice; a message's first sending cannot.
    # Without a trigger, a lone `message` may be either.
    first = not (regenerates or body.message_id or (body.message and not body.trigger))
    outputs = (reply for each in given for reply in _replies(each) if isinstance(reply, Output))
    prompt = prompt_of(request, caller, last.parts)
    return _reply(request, caller, *chat.ask(prompt, choice, "first" if first else "", outputs))


def _replies(message: _Message) -> Iterator[Reply]:
    for part in message.parts:
        call_id, failed = part.tool_call_id, part.state == "output-error"
        if part.state == "approval-responded" and part.approval and part.approval.approved is not None:
            yield Verdict(call_id, part.approval.approved, part.approval.reason)
        elif part.provider_executed or not (failed or part.state == "output-available"):
            continue
        elif part.type == f"tool-{QUESTION_TOOL}":
            yield Declined(call_id) if failed else Value(call_id, part.output)
        else:
            yield Output(call_id, part.error_text if failed else part.output, failed)


def resume(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponseBase:
    chat = Chat(request, caller, chat_id)
    # An answer may end while its reader is away, who would otherwise keep half of it.
    even_if_ended = request.GET.get("unfinished") == "true"
    if not chat.newest or not (chat.newest.phase in LIVE_PHASES or even_if_ended):
        return HttpResponse(status=204)
    count_stream(request, caller)
    return _reply(request, caller, *chat.answer(chat.newest.id))


@on(SLOW)
def messages(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponseBase:
    chat = Chat(request, caller, chat_id)
    if not chat.newest:
        return json_reply([])
    branch = chat.branch(chat.newest.id)
    site = site_of(request)
    listed = (
        message
        for session, answer in chats.answers(branch)
        for message in (prompt_message(session, site), whole_message(session, answer, site))
    )
    return large_json(request, caller, json_array(listed), may_read(branch[-1]))


def _reply(
    request: HttpRequest,
    caller: Caller,
    session: Session,
    answer: Answer | None,
    held: Sequence[HeldPart] = (),
) -> HttpResponseBase:
    response = stream_of(request, caller, MessageEncoder(session, answer, held, site_of(request)))
    response["x-vercel-ai-ui-message-stream"] = "v1"
    return response


def _as_text(refusal: Refusal) -> HttpResponse:
    """The body becomes `error.message` as it is."""
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return HttpResponse(clean(refusal.message), "text/plain; charset=utf-8", refusal.status, headers=headers)


urlpatterns = [
    path("ai-sdk/chat", endpoint(_as_text, POST=send), name="ai-sdk"),
    path("ai-sdk/chat/<path:chat_id>/stream", endpoint(_as_text, GET=resume, DELETE=stop)),
    path("ai-sdk/chat/<path:chat_id>/messages", endpoint(_as_text, GET=messages)),
]
