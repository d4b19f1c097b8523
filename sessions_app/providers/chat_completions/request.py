"""From turns and tools to a request's body."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.core.exceptions import ImproperlyConfigured

from ...conf import Model
from ...protocol.transcript import Call, Step, Turn
from ...tools import Tool
from ..base import ModelRequest

OWN_FIELDS = ("model", "messages", "stream", "tools", "n")
ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def fixed_fields(model: Model) -> dict[str, Any]:
    """What each request of this model has. A parameter set to None is left out."""
    if taken := [name for name in OWN_FIELDS if name in model.params]:
        raise ImproperlyConfigured(f"The PARAMS of the model {model.name} cannot set {', '.join(taken)}.")
    fields = {"model": model.model, "stream": True, "stream_options": {"include_usage": True}} | model.params
    return {name: value for name, value in fields.items() if value is not None}


def body_of(model: Model, fixed: dict[str, Any], request: ModelRequest) -> bytes:
    messages = [{"role": "system", "content": model.system_prompt}] if model.system_prompt else []
    for turn in request.turns:
        messages += _messages(turn)
    if request.tools:
        fields = fixed | {"tools": [_offer(tool) for tool in request.tools]}
    else:
        fields = {name: value for name, value in fixed.items() if name not in ONLY_WITH_TOOLS}
    return msgspec.json.encode(fields | {"messages": messages})


def _offer(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"type": "function", "function": {"name": tool.name, **described, "parameters": tool.parameters}}


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": turn.prompt}
    # Servers that want reasoning back want it for the turns in which tools were called.
    used_tools = bool(turn.steps and turn.steps[0].calls)
    for step in turn.steps:
        message: dict[str, Any] = {"role": "assistant", "content": step.text}
        if step.calls:
            message["tool_calls"] = [_call(call) for call in step.calls]
        yield message | _handed_back(step) if used_tools else message
        for call in step.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.output}


def _handed_back(step: Step) -> dict[str, Any]:
    extra = step.extra if isinstance(step.extra, dict) else {}
    fields: dict[str, Any] = extra.get("fields", {})
    return fields | {extra["reasoning_as"]: step.reasoning} if "reasoning_as" in extra else fields


def _call(call: Call) -> dict[str, Any]:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.input).decode()}
    sent = {"id": call.id, "type": "function", "function": function}
    return sent if call.extra is None else sent | {"extra_content": call.extra}
