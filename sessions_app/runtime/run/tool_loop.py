"""`run.generate`: ask the model, run the tools that it calls, and repeat.

It is an ordinary user of the run's operations, and so knows nothing of crashes.
"""

import itertools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...conf import config
from ...protocol.events import Note
from ...protocol.transcript import Step, Turn
from ...providers.base import ProviderError, ToolCall
from ...tools import Tool, ToolError
from ...tools.arguments import as_meant, parse_arguments
from ...tools.outcome import clipped
from ..asking import Asking, Reply
from .calls import Wanted
from .values import Misfit, Shape

if TYPE_CHECKING:
    from .run import Run

CORRECTIONS = 2
UNPARSED_BYTES = 4096  # kept of arguments that are not a JSON object

CUT_OFF = "Not run: the reply was cut off before this call had its arguments."
AS_JSON = "Give your final answer as JSON alone, with nothing around it. It must fit this JSON schema:\n{}"
CORRECTION = "That reply does not fit the schema:\n{}\n\nAnswer again, with the corrected JSON alone."
ALREADY_SAID = "[You have told the user this already. Go on from there, without repeating it: {}]\n\n{}"
ENDED_EMPTY = ("The model ended without any text.", "empty_answer")
WHY_EMPTY = {
    "length": ("The model reached its output limit before it wrote any text.", "empty_answer"),
    "content_filter": ("The provider's content filter withheld the answer.", "content_filter"),
}


async def generate(
    run: Run, instructions: str, tools: Mapping[str, Tool], shape: Shape | None, opening: str = ""
) -> Any:
    if shape:
        instructions = f"{instructions}\n\n{AS_JSON.format(json.dumps(shape.schema))}".lstrip()
    rejected: list[tuple[str, str]] = []  # the latest replies that did not fit, each with its mistakes
    rounds, misfits = itertools.count(), itertools.count()

    async def asking(after: int) -> Asking:
        return Asking(
            model=run.model,
            instructions=instructions,
            branch=run.branch,
            entry=run.entry,
            current=_current_turns(run.turn_until(after), rejected),
            tools=list(tools.values()),
            output_schema=shape.schema if shape else None,
            background=run.background,
            summarise=run.assistant.summarise,
        )

    while True:
        reply = await run.reply(asking, silent=bool(shape), opening=opening)
        opening = ""
        if reply.calls:
            if next(rounds) >= (limit := config().max_tool_rounds):
                raise ProviderError(
                    f"The model kept calling tools past the limit of {limit} rounds.", "tool_rounds"
                )
            await run.calls.make([_wanted(reply, call, tools) for call in reply.calls])
            rejected.clear()
        elif not shape:
            if not reply.text.strip() and not run.text.strip():
                raise ProviderError(*WHY_EMPTY.get(reply.finish.reason, ENDED_EMPTY))
            return reply.text
        else:
            try:
                if reply.cut_off:  # what is left of it may fit by chance
                    raise Misfit(f"It was cut off ({reply.finish.reason}).")
                with run.operations.preparing():
                    return await run.host.call(shape.read, reply.text)  # validators may use the ORM
            except Misfit as misfit:
                if next(misfits) >= CORRECTIONS:
                    message = (
                        f"The model's answer did not fit its type, though it was told so twice: {misfit}"
                    )
                    raise ProviderError(message, "bad_output") from None
                rejected.append((reply.text, str(misfit)))


def _current_turns(turn: Turn, rejected: list[tuple[str, str]]) -> list[Turn]:
    if turn.steps and not turn.steps[-1].calls:
        # Many servers refuse a request that ends with the assistant's words, or take them for a prefix.
        *steps, said = turn.steps
        prompt = ALREADY_SAID.format(json.dumps(said.text, ensure_ascii=False), turn.prompt)
        turn = replace(turn, steps=steps, prompt=prompt if said.text.strip() else turn.prompt)
    turns = [turn]
    for text, mistakes in rejected:
        turns[-1] = replace(turns[-1], steps=[*turns[-1].steps, Step(text=text)])
        turns.append(Turn(CORRECTION.format(mistakes), model=turn.model))
    return turns


def _wanted(reply: Reply, call: ToolCall, tools: Mapping[str, Tool]) -> Wanted:
    first = call is reply.calls[0]
    note = Note(
        ends_step=first,
        step_extra=reply.finish.extra if first else None,
        fallback=reply.fallback if first else "",
        provider_call_id=call.provider_id,
        call_extra=call.extra,
    )
    wanted = Wanted(call.name, tools.get(call.name), clipped(call.arguments, UNPARSED_BYTES), note=note)
    try:
        if reply.cut_off and call is reply.calls[-1] and not call.arguments.strip():
            raise ToolError(CUT_OFF)
        wanted.arguments = parse_arguments(call.arguments)
        if not wanted.tool:
            raise ToolError(f"There is no such tool. Available: {', '.join(tools) or 'none'}.")
        wanted.arguments = as_meant(wanted.arguments, wanted.tool.parameters)
    except ToolError as fault:
        wanted.fault = fault
    return wanted
