"""An answer as one whole assistant message, and what the client says that it has of one."""

from typing import Any

import msgspec

from ....models import Session
from ....protocol import events
from ....protocol.answer import Answer, Item, Prose, TextPart, event_of
from ...sessions import Reason
from ..calls import Call
from ..chats import prompt_id
from ..encoder import Json, facts_of
from ..items import data_value, file_url, source_url
from ..prompts import Attachment, Content

TOOL_STATES = {
    "awaiting_approval": "approval-requested",
    "awaiting_input": "input-available",
    "awaiting_output": "input-available",
    "running": "input-available",
    "ok": "output-available",
    "answered": "output-available",
    "denied": "output-denied",
    "error": "output-error",
    "interrupted": "output-error",
    "unanswered": "output-error",
}
NOT_DECIDED = "Nobody decided."


class Approval(msgspec.Struct):
    approved: bool | None = None
    reason: Reason | None = None


class HeldPart(Content, rename="camel"):
    """A part that the client has already. It adds a reply's chunks to the message that it posted."""

    id: Any = None
    tool_call_id: str = ""
    state: str = ""
    approval: Approval | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    source_id: str = ""
    url: str = ""
    filename: str | None = None

    def attachment(self) -> Attachment | None:
        return Attachment(url=self.url, name=self.filename) if self.type == "file" else None


def metadata(session: Session, answer: Answer) -> Json:
    fields = {
        "conversationId": session.conversation_id,
        "phase": answer.phase,
        "finishReason": answer.finish_reason,
        "usage": answer.usage,
        "error": answer.error,
    }
    return {name: value for name, value in fields.items() if value} | facts_of(answer)


def prompt_message(session: Session, site: str) -> Json:
    files = [
        {"type": "file", "url": file_url(site, file.id), "mediaType": file.media_type, "filename": file.name}
        for file in session.asked.files
    ]
    text = [{"type": "text", "text": session.prompt}] if session.prompt else []
    return {"id": prompt_id(session), "role": "user", "parts": [*files, *text]}


def whole_message(session: Session, answer: Answer, site: str = "/") -> Json:
    parts: list[Json] = []
    stepless, after_call, any_open = True, False, False
    for part in sorted([*answer.parts, *answer.items], key=lambda each: int(each.first_event_id)):
        if stepless or (after_call and not any_open and isinstance(part, Prose)):
            parts.append({"type": "step-start"})
        stepless = False
        if isinstance(part, Item):
            parts.append(item_part(site, session, event_of(part)))
        elif isinstance(part, Prose):
            parts.append({"type": kind_of(part), "text": part.text, "state": "done"})
            after_call = False
        else:
            parts.append(_whole_call(call := Call.of(part)))
            after_call, any_open = True, any_open or call.is_open
    return {"id": session.id, "role": "assistant", "metadata": metadata(session, answer), "parts": parts}


def item_part(site: str, session: Session, item: events.Item) -> Json:
    """A part of a message, and also the chunk that adds it."""
    match item:
        case events.Data():
            return {
                "type": f"data-{item.name}",
                "id": item.data_id,
                "data": data_value(site, session.id, item),
            }
        case events.File():
            # A chunk has no `filename`.
            ours = {"unbroken": {"fileId": item.file_id, "name": item.name, "size": item.size}}
            part = {"type": "file", "url": file_url(site, item.file_id), "mediaType": item.media_type}
            return {**part, "providerMetadata": ours}
        case events.Source():
            source: Json = {"sourceId": item.source_id, "title": item.title}
            if item.snippet:
                source["providerMetadata"] = {"unbroken": {"snippet": item.snippet}}
            if item.url:
                return {"type": "source-url", "url": source_url(site, item), **source}
            return {"type": "source-document", "mediaType": "text/plain", **source}


def _whole_call(call: Call) -> Json:
    whole = {"type": f"tool-{call.name}", "state": state_of(call)} | call_fields(call) | result_fields(call)
    if whole["state"] == "approval-requested":
        return {**whole, "approval": {"id": call.id}}
    if call.status == "denied":
        return {**whole, "approval": {"id": call.id, **verdict_fields(call)}}
    return whole


def kind_of(part: Prose) -> str:
    return "text" if isinstance(part, TextPart) else "reasoning"


def state_of(call: Call) -> str:
    return "input-available" if call.is_open and not call.asks_user else TOOL_STATES[call.status]


def call_fields(call: Call) -> Json:
    fields = {"toolCallId": call.id, "input": call.input}
    # Without `providerExecuted`, the output is the client's to give.
    if not (call.client_answers and call.is_open):
        fields["providerExecuted"] = True
    return fields | ({"toolMetadata": {"approver": call.approver}} if call.approver else {})


def verdict_fields(call: Call) -> Json:
    return {"approved": call.status != "denied"} | ({"reason": NOT_DECIDED} if call.undecided else {})


def result_fields(call: Call) -> Json:
    name = {"output-available": "output", "output-error": "errorText"}.get(TOOL_STATES[call.status])
    return {name: call.output, "providerExecuted": True} if name else {}
