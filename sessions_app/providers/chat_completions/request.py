"""From a request to its body."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.core.exceptions import ImproperlyConfigured

from ...conf import Model
from ...protocol.transcript import Call, SentFile, Step, Turn
from ...tools import Tool
from .. import schemas
from ..base import ModelRequest, Quirks
from .body import Body
from .prefill import Dialect

OWN_FIELDS = ("model", "messages", "stream", "tools", "n")
ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# What Gemini's documentation gives for a call that another model made.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def check_params(model: Model) -> None:
    if taken := [name for name in OWN_FIELDS if name in model.params]:
        raise ImproperlyConfigured(f"The PARAMS of the model {model.name} cannot set {', '.join(taken)}.")


def body_of(model: Model, request: ModelRequest, dialect: Dialect) -> bytes | Body:
    body = Body()
    messages = [{"role": "system", "content": request.instructions}] if request.instructions else []
    messages += [message for turn in request.turns for message in _messages(turn, request.quirks, body)]
    fields = {"model": model.model, "stream": True, "stream_options": {"include_usage": True}}
    if request.prefix:
        messages.append({"role": "assistant", "content": request.prefix, **dialect.message})
        fields |= dialect.body
    # DeepSeek wants the field in each of its messages, even those for which there is no reasoning.
    if request.quirks.wants_reasoning or any("reasoning_content" in message for message in messages):
        for message in messages:
            if message["role"] == "assistant":
                message.setdefault("reasoning_content", "")
    if request.output_schema and request.output_schema.get("type") == "object":
        described = {"name": "output", "schema": schemas.repaired(request.output_schema)}
        fields["response_format"] = {"type": "json_schema", "json_schema": described}
    fields |= model.params | request.quirks.params
    if request.tools:
        fields["tools"] = [_offer(tool) for tool in request.tools]
    else:
        fields |= dict.fromkeys(ONLY_WITH_TOOLS)
    given = {name: value for name, value in fields.items() if value is not None}
    return body.holding(given | {"messages": messages})


def _offer(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"type": "function", "function": {"name": tool.name, **described, "parameters": tool.parameters}}


def _medium(file: SentFile, body: Body) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": body.url_of(file)}}
    return {"type": "file", "file": {"filename": file.name, "file_data": body.url_of(file)}}


def _messages(turn: Turn, quirks: Quirks, body: Body) -> Iterator[dict[str, Any]]:
    media = [_medium(file, body) for file in turn.media]
    yield {
        "role": "user",
        "content": [*media, {"type": "text", "text": turn.prompt}] if media else turn.prompt,
    }
    # Servers that want reasoning back want it for the turns in which tools were called.
    for step in turn.steps:
        text = step.text or (None if quirks.no_empty_text else "")
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if step.calls:
            message["tool_calls"] = [_call(call, quirks) for call in step.calls]
        yield message | _handed_back(step) if turn.used_tools else message
        for call in step.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.output}


def _handed_back(step: Step) -> dict[str, Any]:
    extra = step.extra if isinstance(step.extra, dict) else {}
    fields: dict[str, Any] = extra.get("fields", {})
    return fields | {extra["reasoning_as"]: step.reasoning} if "reasoning_as" in extra else fields


def _call(call: Call, quirks: Quirks) -> dict[str, Any]:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.input).decode()}
    sent = {"id": call.id, "type": "function", "function": function}
    extra = call.extra or (NO_SIGNATURE if quirks.wants_signatures else None)
    return sent if extra is None else sent | {"extra_content": extra}
