"""Run, connect to a thread after a reload, and stop."""

from collections.abc import Iterator
from typing import Any, Literal
from uuid import UUID, uuid4

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import BadRequest, NotFound
from ....protocol.answer import InputPart
from ....store import chats
from ....store.access import Caller
from ...bodies import converted, json_body
from ...endpoint import endpoint
from ...routes import SLOW, on
from ...sessions import DecisionBody
from ...waiting import count_stream
from ..chats import Chat, Choice, Message, prompt_id, stop
from ..encoder import Json
from ..following import stream_of
from ..items import site_of
from ..prompts import prompt_of, text_of
from ..replies import Declined, Reply, Value, Verdict
from ..requests import SYSTEM_ROLES, Key, Options, data_of, exactly
from .encoder import Run, RunEncoder
from .messages import Posted, prompt_message

# CopilotKit's own, and new for each request: as data, it would make a repeated run look like another.
REQUEST_ID = "__copilotkitRequestId"


class _Resume(msgspec.Struct, rename="camel"):
    interrupt_id: Key
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    def meaning(self, is_question: bool) -> Reply:
        if self.status == "cancelled":
            return Declined(self.interrupt_id) if is_question else Verdict(self.interrupt_id, False)
        if is_question:
            return Value(self.interrupt_id, self.payload)
        decision = exactly(self.payload or {}, DecisionBody)
        return Verdict(self.interrupt_id, decision.approved, decision.reason)


class _Input(msgspec.Struct, rename="camel"):
    thread_id: Key
    run_id: Key
    messages: list[Json] = []
    tools: list[Any] | None = None
    forwarded_props: Json | None = None
    resume: list[_Resume] | None = None


def run(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    fields = json_body(request, Json)
    body = converted(fields, _Input)
    given = [converted(each, Posted) for each in body.messages]
    choice = _choice(fields, body, [text_of(each.parts) for each in given if each.role in SYSTEM_ROLES])
    given = [each for each in given if each.role not in (*SYSTEM_ROLES, "activity")]
    resume = body.resume or []
    if not (given or resume):
        raise BadRequest("prompt is required", "prompt_required")
    posted = [Message(each.id, each.role, not (each.content or each.tool_calls)) for each in given]
    chat = Chat(request, caller, body.thread_id, posted)
    count_stream(request, caller)
    outputs = [each.output for each in given if each.role == "tool"]
    # The client sends no new message without cancelling its interrupts, which a new session does anyway.
    if given and given[-1].role == "user" and all(entry.status == "cancelled" for entry in resume):
        session, answer = chat.ask(prompt_of(request, caller, given[-1].parts), choice, body.run_id, outputs)
    else:
        session, answer = chat.answer(_session_to_resume(chat, posted))
        questions = {part.request_id for part in answer.parts if isinstance(part, InputPart)}
        meant = [entry.meaning(entry.interrupt_id in questions) for entry in resume]
        chat.reply(session.id, answer, [*outputs, *meant])
    this_run = Run(body.thread_id, body.run_id, site_of(request))
    return stream_of(request, caller, RunEncoder(this_run, body.messages, session, answer))


def _choice(fields: Json, body: _Input, system: list[str]) -> Choice:
    props = body.forwarded_props or {}
    options = converted(props, Options)
    # `context` and `state` are kept even if empty, or the conversation's first ones would stand.
    data = data_of(fields, _Input, {"protocolVersion", "parentRunId"}) | data_of(props, Options, {REQUEST_ID})
    return Choice(options.model, options.assistant, data, options.front_end(system, body.tools or ()))


def _session_to_resume(chat: Chat, posted: list[Message]) -> UUID:
    # A tool's message may be the client's own, whose id says nothing.
    last = next((each for each in reversed(posted) if each.role != "tool"), None)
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
    this_run = Run(chat_id, request.GET.get("runId") or str(uuid4()), site_of(request))
    branch = chat.branch()
    if not branch:
        return HttpResponse(
            this_run.without_answer(), "text/event-stream", headers={"Cache-Control": "no-store"}
        )
    session, answer = chat.answer(branch.pop())
    encoder = RunEncoder(
        this_run, [prompt_message(session, this_run.site)], session, answer, after_history=True
    )

    def history() -> Iterator[bytes]:
        for earlier, its_answer in chats.answers(branch):
            answered = RunEncoder(this_run, [], earlier, its_answer).whole_messages()
            messages = [prompt_message(earlier, this_run.site), *answered]
            yield msgspec.json.encode(messages)[1:-1] + b","

    return stream_of(request, caller, encoder, history)


urlpatterns = [
    path("ag-ui", endpoint(POST=run), name="ag-ui"),
    path("ag-ui/<path:chat_id>/stream", endpoint(GET=connect, DELETE=stop)),
]
