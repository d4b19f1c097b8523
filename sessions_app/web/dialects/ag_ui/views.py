"""Run, connect to a thread after a reload, and stop."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal
from uuid import UUID, uuid4

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import path

from ....errors import BadRequest, NotFound
from ....models import Session
from ....protocol.answer import Answer, InputPart
from ....store import chats
from ....store.access import Caller
from ...bodies import converted, json_body
from ...endpoint import endpoint
from ...routes import SLOW, on
from ...sessions import DecisionBody
from ...waiting import count_stream
from ..chats import Chat, Choice, Message, prompt_id, stop
from ..encoder import Json
from ..following import History, stream_of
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
    abridged: bool = False  # ours: the messages that the server knows come without their content


def run(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    fields = json_body(request, Json)
    body = converted(fields, _Input)
    given = [converted(each, Posted) for each in body.messages]
    choice = _choice(fields, body, [text_of(each.parts) for each in given if each.role in SYSTEM_ROLES])
    given = [each for each in given if each.role not in (*SYSTEM_ROLES, "activity")]
    resume = body.resume or []
    if not (given or resume):
        raise BadRequest("prompt is required", "prompt_required")
    posted = [
        Message(each.id, each.role, not (body.abridged or each.content or each.tool_calls)) for each in given
    ]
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
    if body.abridged:
        held = [each for each in body.messages if _is_beyond_history(each, session)]
        return stream_of(request, caller, *_with_history(chat, this_run, session, answer, held))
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
    if not chat.newest:
        return HttpResponse(
            this_run.without_answer(), "text/event-stream", headers={"Cache-Control": "no-store"}
        )
    return stream_of(request, caller, *_with_history(chat, this_run, *chat.answer(chat.newest.id)))


def _is_beyond_history(message: Json, session: Session) -> bool:
    return message["role"] in SYSTEM_ROLES or Message(message["id"], message["role"]).session_id == session.id


def _with_history(
    chat: Chat, this_run: Run, session: Session, answer: Answer | None, held: Sequence[Json] = ()
) -> tuple[RunEncoder, History]:
    """An encoder whose snapshots take the earlier turns from the database."""
    messages = [prompt_message(session, this_run.site), *held]
    branch = chat.branch(session.parent_id)

    def history() -> Iterator[bytes]:
        for earlier, its_answer in chats.answers(branch):
            answered = RunEncoder(this_run, [], earlier, its_answer).whole_messages()
            messages = [prompt_message(earlier, this_run.site), *answered]
            yield msgspec.json.encode(messages)[1:-1] + b","

    return RunEncoder(this_run, messages, session, answer, after_history=True), history


urlpatterns = [
    path("ag-ui", endpoint(POST=run), name="ag-ui"),
    path("ag-ui/<path:chat_id>/stream", endpoint(GET=connect, DELETE=stop)),
]
