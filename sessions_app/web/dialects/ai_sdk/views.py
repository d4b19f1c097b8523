"""Send, resume, stop, and the messages to show after a reload."""

from collections.abc import Iterator
from itertools import chain, starmap
from typing import Annotated, Any, Literal

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import Refusal
from ....models import Session
from ....protocol.answer import Answer
from ....protocol.phases import LIVE_PHASES
from ....protocol.text import clean
from ....store import chats
from ....store.access import Caller
from ...bodies import json_body
from ...endpoint import endpoint, json_reply
from ...pieces import json_array, large_json
from ...routes import SLOW, on
from ...sessions import may_read
from ...waiting import count_stream
from ..calls import QUESTION_TOOL
from ..chats import Chat, Choice, Message, prompt_id, stop
from ..encoder import Json
from ..following import stream_of
from ..requests import Declined, Key, Reply, Verdict, data_of, decide, prompt_of, refuse_instructions, shaped
from .encoder import MessageEncoder
from .messages import HeldPart, whole_message


class _Message(msgspec.Struct):
    id: Key
    role: Literal["system", "user", "assistant"]
    parts: list[HeldPart]


class _Send(msgspec.Struct, rename="camel"):
    id: Key
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    model: str | None = None
    assistant: str | None = None


def send(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    fields = json_body(request, dict[str, Any])
    body = shaped(fields, _Send)
    choice = Choice(body.model, body.assistant, data_of(fields, _Send, ignored={"metadata"}))
    refuse_instructions(message.role for message in body.messages)
    chat = Chat(request, caller, body.id, [Message(each.id, each.role) for each in body.messages])
    count_stream(request, caller)
    submits = body.trigger == "submit-message"
    named = (each for each in body.messages if (each.id, each.role) == (body.message_id, "assistant"))
    last = next(named, body.messages[-1]) if submits else body.messages[-1]
    if last.role == "assistant":
        session_id = chat.session_of(Message(last.id, last.role))
        decide(caller, session_id, _replies(last))
        return _reply(request, caller, MessageEncoder(*chat.answer(session_id), held=last.parts))
    # An edit or a regenerate may be meant twice; a message's first sending cannot.
    attempt = "first" if submits and not body.message_id else ""
    asked = chat.ask(prompt_of(last.parts), choice, attempt)
    return _reply(request, caller, MessageEncoder(*asked))


def _replies(message: _Message) -> Iterator[Verdict | Reply | Declined]:
    for part in message.parts:
        if part.state == "approval-responded" and part.approval and part.approval.approved is not None:
            yield Verdict(part.tool_call_id, part.approval.approved, part.approval.reason)
        elif part.type == f"tool-{QUESTION_TOOL}" and not part.provider_executed:
            if part.state == "output-available":
                yield Reply(part.tool_call_id, part.output)
            elif part.state == "output-error":
                yield Declined(part.tool_call_id)


def resume(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponseBase:
    chat = Chat(request, caller, chat_id)
    # An answer may end while its reader is away, who would otherwise keep half of it.
    even_if_ended = request.GET.get("unfinished") == "true"
    if not chat.newest or not (chat.newest.phase in LIVE_PHASES or even_if_ended):
        return HttpResponse(status=204)
    count_stream(request, caller)
    return _reply(request, caller, MessageEncoder(*chat.answer(chat.newest.id)))


@on(SLOW)
def messages(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponseBase:
    if not (branch := Chat(request, caller, chat_id).branch()):
        return json_reply([])
    listed = chain.from_iterable(starmap(_turn, chats.answers(branch)))
    return large_json(request, caller, json_array(listed), may_read(branch[-1]))


def _turn(session: Session, answer: Answer) -> list[Json]:
    prompt = {"id": prompt_id(session), "role": "user", "parts": [{"type": "text", "text": session.prompt}]}
    return [prompt, whole_message(session, answer)]


def _reply(request: HttpRequest, caller: Caller, encoder: MessageEncoder) -> HttpResponseBase:
    response = stream_of(request, caller, encoder)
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
