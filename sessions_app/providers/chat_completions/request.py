"""From turns and tools to a request's body."""

import re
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


class Bodies:
    def __init__(self, model: Model) -> None:
        if taken := [name for name in OWN_FIELDS if name in model.params]:
            raise ImproperlyConfigured(f"The PARAMS of the model {model.name} cannot set {', '.join(taken)}.")
        usual = {"model": model.model, "stream": True, "stream_options": {"include_usage": True}}
        self._fields = {name: value for name, value in (usual | model.params).items() if value is not None}
        self._demands_reasoning = False

    def of(self, request: ModelRequest) -> bytes:
        messages = [message for turn in request.turns for message in _messages(turn)]
        # DeepSeek wants the field in each of its messages, even those for which there is no reasoning.
        if self._demands_reasoning or any("reasoning_content" in message for message in messages):
            for message in messages:
                if message["role"] == "assistant":
                    message.setdefault("reasoning_content", "")
        if request.tools:
            fields = self._fields | {"tools": [_offer(tool) for tool in request.tools]}
        else:
            fields = {name: value for name, value in self._fields.items() if name not in ONLY_WITH_TOOLS}
        system = [{"role": "system", "content": request.instructions}] if request.instructions else []
        return msgspec.json.encode(fields | {"messages": system + messages})

    def adapt_to(self, refusal: bytes) -> bool:
        """Whether the server has refused something that later bodies will do differently."""
        # Some servers quote the whole request, whatever is wrong with it.
        if b"stream_options" in refusal and b"messages" not in refusal:
            self._fields.pop("stream_options", None)
        elif re.search(
            rb"reasoning_content.{0,60}(passed back|missing)|[Mm]issing .?reasoning_content", refusal
        ):
            self._demands_reasoning = True
        else:
            return False
        return True


def _offer(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"type": "function", "function": {"name": tool.name, **described, "parameters": tool.parameters}}


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": turn.prompt}
    # Servers that want reasoning back want it for the turns in which tools were called.
    for step in turn.steps:
        message: dict[str, Any] = {"role": "assistant", "content": step.text}
        if step.calls:
            message["tool_calls"] = [_call(call) for call in step.calls]
        yield message | _handed_back(step) if turn.used_tools else message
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
