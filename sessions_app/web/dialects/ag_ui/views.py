"""Run, connect to a thread after a reload, and stop."""

from collections.abc import Iterator
from typing import Any, Literal
from uuid import UUID, uuid4

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import BadRequest, NotFound
from ....models import Session
from ....protocol.answer import InputPart
from ....store import chats
from ....store.access import Caller
from ...endpoint import endpoint
from ...routes import SLOW, on
from ...sessions import DecisionBody
from ...waiting import count_stream
from ..chats import Chat, Choice, Message, prompt_id, stop
from ..encoder import Json
from ..following import stream_of
from ..requests import (
    Content,
    Declined,
    Key,
    Reply,
    Verdict,
    body_of,
    data_of,
    decide,
    prompt_of,
    refuse_instructions,
    shaped,
)
from .encoder import Run, RunEncoder


class _Message(msgspec.Struct):
    id: Key
    role: Literal["system", "developer", "user", "assistant", "reasoning", "tool", "activity"]


class _Prompt(msgspec.Struct):
    content: str | list[Content]


class _Props(msgspec.Struct):
    model: str | None = None
    assistant: str | None = None


class _Resume(msgspec.Struct, rename="camel"):
    interrupt_id: Key
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    def meaning(self, is_question: bool) -> Verdict | Reply | Declined:
        if self.status == "cancelled":
            return Declined(self.interrupt_id) if is_question else Verdict(self.interrupt_id, False)
        if is_question:
            return Reply(self.interrupt_id, self.payload)
        decision = shaped(self.payload or {}, DecisionBody, ignored=())
        return Verdict(self.interrupt_id, decision.approved, decision.reason)


class _Input(msgspec.Struct, rename="camel"):
    thread_id: Key
    run_id: Key
    messages: list[Json] = []
    forwarded_props: Json | None = None
    resume: list[_Resume] | None = None


def run(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    body = body_of(request, _Input, ignored={"protocolVersion", "parentRunId"})
    props = shaped(body.forwarded_props or {}, _Props)
    choice = Choice(props.model, props.assistant, data_of(body.forwarded_props or {}, _Props))
    posted = [Message(*msgspec.structs.astuple(shaped(each, _Message))) for each in body.messages]
    refuse_instructions(message.role for message in posted)
    resume = body.resume or []
    if not (posted or resume):
        raise BadRequest("prompt is required", "prompt_required")
    chat = Chat(request, caller, body.thread_id, posted)
    count_stream(request, caller)
    last = posted[-1] if posted else None
    # The client sends no new message without cancelling its interrupts, which a new session does anyway.
    if last and last.role == "user" and all(entry.status == "cancelled" for entry in resume):
        prompt = prompt_of(shaped(body.messages[-1], _Prompt).content)
        session, answer = chat.ask(prompt, choice, attempt=body.run_id)
    else:
        session, answer = chat.answer(_session_to_resume(chat, last))
        questions = {part.request_id for part in answer.parts if isinstance(part, InputPart)}
        decide(caller, session.id, [entry.meaning(entry.interrupt_id in questions) for entry in resume])
    encoder = RunEncoder(Run(body.thread_id, body.run_id), body.messages, session, answer)
    return stream_of(request, caller, encoder)


def _session_to_resume(chat: Chat, last: Message | None) -> UUID:
    if last and last.role != "user":
        return chat.session_of(last)
    if not chat.newest:
        raise NotFound("interrupt in this thread")
    if last and last.id != prompt_id(chat.newest):
        raise BadRequest("A run either resolves interrupts or sends a new message. Cancel them to send one.")
    return chat.newest.id


@on(SLOW)
def connect(request: HttpRequest, caller: Caller, chat_id: str) -> HttpResponseBase:
    chat = Chat(request, caller, chat_id)
    count_stream(request, caller)
    this_run = Run(chat_id, request.GET.get("runId") or str(uuid4()))
    branch = chat.branch()
    if not branch:
        return HttpResponse(
            this_run.without_answer(), "text/event-stream", headers={"Cache-Control": "no-store"}
        )
    session, answer = chat.answer(branch.pop())
    encoder = RunEncoder(this_run, [_prompt(session)], session, answer, after_history=True)

    def history() -> Iterator[bytes]:
        for earlier, its_answer in chats.answers(branch):
            messages = [_prompt(earlier), *RunEncoder(this_run, [], earlier, its_answer).whole_messages()]
            yield msgspec.json.encode(messages)[1:-1] + b","

    return stream_of(request, caller, encoder, history)


def _prompt(session: Session) -> Json:
    return {"id": prompt_id(session), "role": "user", "content": session.prompt}


urlpatterns = [
    path("ag-ui", endpoint(POST=run), name="ag-ui"),
    path("ag-ui/<path:chat_id>/stream", endpoint(GET=connect, DELETE=stop)),
]
