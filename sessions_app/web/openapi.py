"""The OpenAPI document of the core endpoints. Events and answers are described from their own types."""

from functools import cache
from typing import Any, get_args

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path

from ..conf import config
from ..protocol.events import Known
from ..protocol.fold import Answer
from ..store.conversations import QUERY_LIMIT, TITLE_LIMIT
from ..store.decisions import REASON_LIMIT
from ..store.feedback import COMMENT_LIMIT, Rating
from ..store.intake import MOST_FILES, WhenBusy
from .endpoint import json_reply, public_endpoint

Json = dict[str, Any]

TEXT = {"type": "string"}
ID = {"type": "string", "format": "uuid"}
TIME = {"type": "string", "format": "date-time"}
CURSOR = {"type": "string", "pattern": "^[0-9]+$"}
BOOLEAN = {"type": "boolean"}
RATING = {"enum": get_args(Rating)}

REFUSALS = {
    400: "The request is malformed.",
    401: "No sign-in, an unknown or revoked token, or an inactive user.",
    403: "The caller may read but not do this, the CSRF check failed, or a guest's origin is not listed.",
    404: "Unknown, deleted, outside the caller's scope, or not theirs to read.",
    413: "The body or the file is too large, the quota is full, or the prompt can never fit the budget.",
    429: "One of the caller's limits is reached. See `Retry-After`.",
    503: "The worker is full or shutting down, or the database is away. See `Retry-After`.",
}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def _array(name: str) -> Json:
    return {"type": "array", "items": _named(name)}


def _object(optional: Json | None = None, **required: Json) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _reply(description: str, schema: Json | None = None) -> Json:
    return {"description": description, **(_content(schema) if schema else {})}


def _refused(description: str) -> Json:
    return _reply(description, _named("Refusal"))


def _parameter(place: str, name: str, schema: Json, description: str) -> Json:
    return {
        "in": place,
        "name": name,
        "required": place == "path",
        "schema": schema,
        "description": description,
    }


def _operation(name: str, summary: str, replies: Json, *parameters: Json, body: Json | None = None) -> Json:
    return {
        "operationId": name,
        "summary": summary,
        "parameters": parameters,
        **({"requestBody": {"required": True, **_content(body)}} if body else {}),
        "responses": replies
        | {str(status): {"$ref": f"#/components/responses/{status}"} for status in REFUSALS},
    }


def _session_paths() -> Json:
    session = _parameter("path", "sessionId", ID, "The `id` from `POST /sessions`.")
    new = {
        "conversationId": _or_null(ID),
        "parentId": _or_null(ID) | {"description": "By default the newest session; null starts a new root."},
        "model": _or_null(TEXT)
        | {"description": "By default the conversation's last, or the first offered."},
        "assistant": _or_null(TEXT) | {"description": "For a new conversation; by default the site's first."},
        "data": _or_null({"type": "object"}) | {"description": "For the assistant's hooks."},
        "whenBusy": _or_null({"enum": get_args(WhenBusy)}) | {"description": "By default `refuse`."},
    }
    prompt = TEXT | {"pattern": r"\S", "examples": ["What is the weather in Shanghai?"]}
    files = {"type": "array", "items": ID, "maxItems": MOST_FILES, "description": "From `POST /files`."}
    continues = ID | {"description": "A session that was stopped or cut off, whose answer is to go on."}
    frames = {
        "description": "Server-sent events, each a `Frame`.",
        "content": {"text/event-stream": {"schema": _named("Frame")}},
    }
    create = _operation(
        "createSession",
        "Send a prompt",
        {
            "201": _reply("The session and its `start` event are stored.", _object(id=ID, conversationId=ID)),
            "409": _refused("The conversation is still answering."),
            "422": _refused("The key was used with another body."),
        },
        _parameter("header", "Idempotency-Key", TEXT, "The same key and body give the same reply."),
        body={
            "anyOf": [
                _object(new | {"files": _or_null(files)}, prompt=prompt),
                _object(new | {"prompt": _or_null(TEXT)}, files=files | {"minItems": 1}),
                _object(new, continues=continues),
            ]
        },
    )
    stream = _operation(
        "streamSession",
        "Follow a session's log to its terminal event",
        {
            "200": frames,
            "204": _reply("The cursor is at the end of an ended log."),
            "409": _refused("The cursor is beyond the log."),
            "410": _refused("The events were pruned. The snapshot still answers."),
        },
        session,
        _parameter("query", "after", {"type": "integer", "minimum": 0}, "The id of the last event seen."),
        _parameter("header", "Last-Event-ID", CURSOR, "The same; the larger of the two counts."),
    )
    decide = _operation(
        "decideToolCall",
        "Approve or deny a tool call",
        {
            "202": _reply("The decision is stored.", _object(approved=BOOLEAN)),
            "409": _refused("It was decided the other way, or the answer ended first."),
        },
        session,
        _parameter("path", "toolCallId", TEXT, "From the `tool_approval` event."),
        body=_object({"reason": _or_null(TEXT | {"maxLength": REASON_LIMIT})}, approved=BOOLEAN),
    )
    answer = _operation(
        "answerQuestion",
        "Answer an assistant's question",
        {
            "202": _reply("The value is stored.", _object(value={})),
            "409": _refused("It was answered otherwise, or the answer ended first."),
        },
        session,
        _parameter("path", "requestId", TEXT, "From the `input_request` event."),
        body=_object(value={"description": "It must fit that event's `schema`."}),
    )
    card = _operation(
        "getCard",
        "Render a card",
        {"200": _reply("The host's template, with the card's values.", _object(html=TEXT))},
        session,
        _parameter("path", "dataId", TEXT, "From the card's `data` event."),
    )
    rate = _operation(
        "rateSession",
        "Give feedback on an answer, or take it back",
        {"200": _reply("It is stored.", _object(rating=_or_null(RATING), comment=TEXT))},
        session,
        body=_object({"comment": _or_null(TEXT | {"maxLength": COMMENT_LIMIT})}, rating=_or_null(RATING)),
    )
    snapshot = {"200": _reply("The fold of the log up to `lastEventId`.", _named("Snapshot"))}
    asked = {"202": _reply("The terminal event confirms it.", _object(phase=_named("Phase")))}
    return {
        "/sessions": {"post": create},
        "/sessions/{sessionId}": {
            "get": _operation("getSession", "Read a session's snapshot", snapshot, session),
            "delete": _operation("cancelSession", "Ask for a cancel", asked, session),
        },
        "/sessions/{sessionId}/stream": {"get": stream},
        "/sessions/{sessionId}/approvals/{toolCallId}": {"post": decide},
        "/sessions/{sessionId}/inputs/{requestId}": {"post": answer},
        "/sessions/{sessionId}/cards/{dataId}": {"get": card},
        "/sessions/{sessionId}/feedback": {"post": rate},
    }


def _conversation_paths() -> Json:
    conversation = _parameter("path", "conversationId", ID, "From `POST /sessions`.")
    page = _object(conversations=_array("Conversation"), next=_or_null(TEXT))
    whole = {"allOf": [_named("Conversation"), _object(sessions=_array("Snapshot"))]}
    search = _operation(
        "listConversations",
        "List or search the caller's conversations",
        {"200": _reply("One page, the most recently active first.", page)},
        _parameter("query", "q", TEXT | {"maxLength": QUERY_LIMIT}, "Words in titles, prompts or answers."),
        _parameter("query", "before", TEXT, "The `next` of the page before."),
    )
    rename = _operation(
        "renameConversation",
        "Rename a conversation",
        {"200": _reply("It is renamed.", _named("Conversation"))},
        conversation,
        body=_object(title=TEXT | {"pattern": r"\S", "maxLength": TITLE_LIMIT}),
    )
    read = {"200": _reply("With the sessions of every branch, oldest first.", whole)}
    hidden = {"204": _reply("It is hidden, and is purged once its session has been cancelled.")}
    return {
        "/conversations": {"get": search},
        "/conversations/{conversationId}": {
            "get": _operation("getConversation", "Read a conversation", read, conversation),
            "patch": rename,
            "delete": _operation("deleteConversation", "Delete a conversation", hidden, conversation),
        },
    }


def _file_paths() -> Json:
    file = _parameter("path", "fileId", ID, "From `POST /files`, a snapshot or a `file` event.")
    content = {"type": "string", "format": "binary"}
    upload = _operation(
        "uploadFile",
        "Store an image, a PDF or a text file, to attach it to a message",
        {
            "201": _reply("It is kept for a day, or as long as a conversation has it.", _named("File")),
            "415": _refused("It is of another kind, locked or damaged."),
        },
    )
    form = {"required": True, "content": {"multipart/form-data": {"schema": _object(file=content)}}}
    read = {
        "200": {"description": "Its bytes.", "content": {"*/*": {"schema": content}}},
        "304": _reply("The caller's copy is current."),
    }
    discarded = {"204": _reply("It is gone."), "409": _refused("A message has it.")}
    return {
        "/files": {"post": upload | {"requestBody": form}},
        "/files/{fileId}": {
            "get": _operation("getFile", "Download a file", read, file),
            "delete": _operation("discardFile", "Delete an upload that no message has", discarded, file),
        },
    }


@cache
def _schemas() -> Json:
    (event, _), schemas = msgspec.json.schema_components(
        [Known, Answer], ref_template="#/components/schemas/{name}"
    )
    answer = schemas.pop("Answer")["properties"]
    session = _object(
        id=ID,
        conversationId=ID,
        parentId=_or_null(ID),
        prompt=TEXT,
        files=_array("File"),
        model=TEXT,
        assistant=_or_null(TEXT),
        createdAt=TIME,
        feedback=_or_null(_object(rating=RATING, comment=TEXT)),
    )
    data = TEXT | {"contentMediaType": "application/json", "contentSchema": _named("Event")}
    ping = _object(event={"const": "ping"}, data={"const": "{}"})
    return schemas | {
        "Frame": {"oneOf": [_object(id=CURSOR, event={"const": "ai"}, data=data), ping]},
        "Event": {"allOf": [_object(id=CURSOR), event]},
        "Snapshot": _object(**session["properties"], text=TEXT, **answer),
        "Conversation": _object(id=ID, title=TEXT, createdAt=TIME, updatedAt=TIME),
        "File": _object(id=ID, name=TEXT, mediaType=TEXT, size={"type": "integer"}),
        "Refusal": _object({"sharedBy": {"enum": ["network", "guests"]}}, error=TEXT, code=TEXT),
    }


def _document(request: HttpRequest) -> HttpResponse:
    ready = {"200": _reply("It can.", _object(status={"const": "ok"})), "503": _refused("It cannot.")}
    health = {"operationId": "checkHealth", "summary": "Can this worker take a session?", "responses": ready}
    cookie = {
        "in": "cookie",
        "name": settings.SESSION_COOKIE_NAME,
        "description": "Writes need `X-CSRFToken`.",
    }
    return json_reply(
        {
            "openapi": "3.1.0",
            "info": {"title": "Unbroken", "version": "1"},
            "servers": [{"url": request.path.removesuffix("/openapi.json") or "/"}],
            "security": [{"token": []}, {"signIn": []}, *([{}] if config().guests else [])],
            "paths": _session_paths()
            | _conversation_paths()
            | _file_paths()
            | {"/healthz": {"get": health | {"security": []}}},
            "components": {
                "schemas": _schemas(),
                "responses": {str(status): _refused(why) for status, why in REFUSALS.items()},
                "securitySchemes": {
                    "token": {"type": "http", "scheme": "bearer"},
                    "signIn": {"type": "apiKey", **cookie},
                },
            },
        }
    )


urlpatterns = [path("openapi.json", public_endpoint(GET=_document), name="openapi")]
