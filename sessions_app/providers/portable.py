"""A request in the form that a strict server takes: call ids, tool names, schemas and handed-back fields."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from ..protocol.transcript import Call, Step, Turn
from ..tools import Tool
from ..tools.definition import NAME_LENGTH, portable_name
from . import schemas
from .base import ModelRequest, Quirks

SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")  # Mistral takes no other, and every server takes these
ANY_ID = re.compile(r"[!-~]+")
WORD = re.compile(r"[a-z0-9]{3,}|[^\W\x00-\x7f]")


def portable(request: ModelRequest, quirks: Quirks) -> tuple[ModelRequest, dict[str, str]]:
    """The request to send, and each tool's real name by the name under which it is offered."""
    tools = _chosen(request, quirks.most_tools)
    names = _names(request.tools)
    call_ids: set[str] = set()
    turns = []
    for turn in request.turns:
        wanted = quirks.hand_back == "all" or (quirks.hand_back == "current" and turn is request.turns[-1])
        steps = []
        for step in turn.steps:
            # Reasoning and signatures mean something only to the model that made them.
            own = wanted and (step.fallback or turn.model) == request.model.name
            step = _step(step, own, names, call_ids, quirks)
            steps += _one_call_each(step) if quirks.single_calls else [step]
        turns.append(replace(turn, steps=steps))
    if quirks.most_tools == 0:
        turns = [_told_in_words(turn) for turn in turns]
    instructions = request.instructions
    if quirks.no_system_role and instructions:
        turns[0], instructions = replace(turns[0], prompt=f"{instructions}\n\n{turns[0].prompt}"), ""
    # A grammar for the output would forbid tool calls, and would begin again after a prefix.
    enforced = not (quirks.no_output_schema or tools or request.prefix)
    sent = replace(
        request,
        instructions=instructions,
        turns=turns,
        tools=[_tool(tool, names[tool.name], quirks) for tool in tools],
        output_schema=request.output_schema if enforced else None,
        quirks=quirks,
    )
    return sent, {offered: name for name, offered in names.items()}


def _chosen(request: ModelRequest, most: int | None) -> Sequence[Tool]:
    """If there are too many: those already used, then those closest to the prompt, then the first."""
    if most is None or len(request.tools) <= most:
        return request.tools
    used = {call.name for turn in request.turns for step in turn.steps for call in step.calls}
    asked = set(WORD.findall(request.turns[-1].prompt[:10_000].lower()))

    def rank(tool: Tool) -> tuple[bool, bool, int]:
        shared = asked.intersection(WORD.findall(f"{tool.name} {tool.description}".lower()))
        return tool.name not in used, tool.name not in request.turns[-1].prompt, -len(shared)

    kept = {tool.name for tool in sorted(request.tools, key=rank)[:most]}
    return [tool for tool in request.tools if tool.name in kept]


def _names(tools: Sequence[Tool]) -> dict[str, str]:
    taken = {tool.name for tool in tools}
    names = {}
    for tool in tools:
        name = _name(tool.name)
        if name != tool.name and name in taken:
            name = f"{name[: NAME_LENGTH - 10]}_{_digest(tool.name)}"
        taken.add(name)
        names[tool.name] = name
    return names


def _name(name: str) -> str:
    """Gemini and Bedrock want a letter first."""
    name = portable_name(name)
    return name if name[0].isalpha() else f"t_{name}"[:NAME_LENGTH]


def _tool(tool: Tool, name: str, quirks: Quirks) -> Tool:
    schema = schemas.repaired(tool.parameters)
    if not quirks.plain_schemas:
        return dataclasses.replace(tool, name=name, parameters=schema)
    # Azure takes 1,024 characters, and Bedrock no empty description.
    description = tool.description[:1024] or name
    return dataclasses.replace(tool, name=name, description=description, parameters=schemas.plain(schema))


def _step(step: Step, own: bool, names: dict[str, str], call_ids: set[str], quirks: Quirks) -> Step:
    def call(call: Call) -> Call:
        usable = own and (SHORT_ID if quirks.short_ids else ANY_ID).fullmatch(call.provider_id)
        call_id = call.provider_id if usable else _digest(call.id)
        while call_id in call_ids:
            call_id = _digest(call_id + call.id)
        call_ids.add(call_id)
        name = names.get(call.name) or _name(call.name)
        return Call(call_id, name, call.input, call.status, call.output, extra=call.extra if own else None)

    calls = list(map(call, step.calls))
    return replace(step, calls=calls) if own else Step(text=step.text, calls=calls)


def _one_call_each(step: Step) -> list[Step]:
    return [replace(step, calls=step.calls[:1]), *(Step(calls=[call]) for call in step.calls[1:])]


def _told_in_words(turn: Turn) -> Turn:
    """A server without tools refuses the calls in a history too."""
    if not any(step.calls for step in turn.steps):
        return turn
    results = [f"(The tool {call.name} gave: {call.output})" for step in turn.steps for call in step.calls]
    steps = [] if turn.steps[-1].calls else [Step(text="\n\n".join(s.text for s in turn.steps if s.text))]
    return replace(turn, prompt="\n\n".join([*results, turn.prompt]), steps=steps)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]
