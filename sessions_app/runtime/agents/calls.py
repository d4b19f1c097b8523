"""An agent's tool call as the run's `call` operation, with its card and its approval."""

import contextlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.durable_exec import CallToolResult, ResultCodec
from pydantic_ai.messages import ToolCallPart, ToolReturn
from pydantic_core import to_jsonable_python

from ...conf import config
from ...protocol.text import clean_json
from ...tools import Outcome, Tool, ToolError
from ...tools.arguments import as_meant, parse_arguments, wrong_arguments
from ...tools.outcome import clipped, succeeded_async
from ...tools.output import ToolOutput
from ..run.calls import Wanted, digest
from ..run.tool_loop import UNPARSED_BYTES
from .replies import Replies

if TYPE_CHECKING:
    from ..run import Run

NEEDS_APPROVAL = "Not run yet: it needs an approval."
CANNOT_BE_APPROVED = "Not run: this tool needs an approval, but its calls cannot be stored."
CANNOT_BE_DEFERRED = "Not run: nothing here can give this call its result later."


class AgentCalls:
    """Takes the tool calls of one run of an agent through the log, so that a replay repeats none."""

    def __init__(self, run: Run, replies: Replies) -> None:
        self.stored: set[str] = set()  # the names of the tools whose calls come to `make`
        self._run = run
        self._replies = replies
        self._to_approve: dict[tuple[int, str], str] = {}  # by step and call: the approver, if any

    def as_meant(self, tool: ToolDefinition, arguments: str | dict[str, Any]) -> str | dict[str, Any]:
        with contextlib.suppress(ToolError):  # the agent's own check then says what is wrong
            given = parse_arguments(arguments) if isinstance(arguments, str) else arguments
            return json.dumps(as_meant(given, tool.parameters_json_schema))
        return arguments

    def defer(self, ctx: RunContext[Any], requests: DeferredToolRequests) -> DeferredToolResults:
        """Let each call go on to `make`, which asks for its approval there.

        If the waiting were done here, an approved call could not start until all the others were decided.
        """
        results = DeferredToolResults()
        for call in requests.approvals:
            tool = ctx.tool_manager.get_tool_def(call.tool_name) if ctx.tool_manager else None
            if not tool or tool.durable is False or tool.name not in self.stored:
                results.approvals[call.tool_call_id] = ToolDenied(CANNOT_BE_APPROVED)
                continue
            options = (tool.metadata or {}) | requests.metadata.get(call.tool_call_id, {})
            self._to_approve[ctx.run_step, call.tool_call_id] = options.get("approver", "")
            results.approvals[call.tool_call_id] = True
        for call in requests.calls:
            results.calls[call.tool_call_id] = ToolFailed(CANNOT_BE_DEFERRED)
        return results

    async def make(self, params: Any, body: Callable[[], Awaitable[Any]], codec: ResultCodec[Any]) -> Any:
        ctx: RunContext[Any] = params.ctx
        call_id, name = ctx.tool_call_id or "", ctx.tool_name or params.name
        definition = params.tool.tool_def if hasattr(params, "tool") else params.tool_def
        approver = self._to_approve.get((ctx.run_step, call_id)) if ctx.tool_call_approved else None

        async def function(**shown: Any) -> Outcome:
            return await _outcome_of(await body(), codec)

        tool = Tool(
            name,
            "",
            {},
            function,
            dict,
            approval=approver is not None,
            approver=approver or "",
            idempotent=bool((definition.metadata or {}).get("idempotent")),
            # A tool's own timeout is the agent's to enforce.
            timeout=config().tool_seconds + (definition.timeout or 0),
        )
        arguments = _shown(params.tool_args)
        # An approval is for these arguments alone, even if a deploy changes how they are checked.
        key = f"{call_id} {digest(arguments) if tool.approval else ''}"
        wanted = Wanted(name, tool, arguments, note=self._replies.note_for(call_id), key=key, keep_value=True)
        [outcome] = await self._run.calls.make([wanted])
        if outcome.value is None:
            raise ToolFailed(outcome.output)
        result = codec.load(outcome.value)
        return result if outcome.told == outcome.output else _with_result(result, outcome.told)

    async def show_refused(self, call: ToolCallPart, arguments: Any, error: Exception) -> None:
        fault = ToolError(f"Not run: {error}")
        if isinstance(error, ValidationError):
            fault = wrong_arguments((each["loc"], each["msg"]) for each in error.errors())
        shown: Any = clipped(call.args_as_json_str(), UNPARSED_BYTES)
        with contextlib.suppress(ToolError):
            shown = parse_arguments(call.args_as_json_str())
        note = self._replies.note_for(call.tool_call_id)
        await self._run.calls.make([Wanted(call.tool_name, None, shown, fault, note, call.tool_call_id)])


def _shown(arguments: dict[str, Any]) -> Any:
    """The checked arguments, and so what will run."""
    return clean_json(
        to_jsonable_python(arguments, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    )


async def _outcome_of(result: CallToolResult, codec: ResultCodec[Any]) -> Outcome:
    """The card's text, and as the value what the agent is to get, now and in any replay."""
    if isinstance(returned := getattr(result, "result", None), ToolOutput):
        outcome = await succeeded_async(returned)
        return replace(outcome, value=codec.dump(_with_result(result, outcome.output)))
    try:
        stored = clean_json(codec.dump(result))
    except Exception:  # such as a QuerySet: the tool has run, so its result is read as our own tools' are
        stored = codec.dump(await _made_plain(result))
    match stored:
        case {"result": {"kind": "tool-return", "return_value": value}} | {"result": value}:
            return Outcome("ok", (await succeeded_async(_without_files(value))).output, stored)
        case {"kind": "approval_required"}:
            return Outcome("error", NEEDS_APPROVAL, stored)
        case {"kind": "call_deferred"}:
            return Outcome("error", CANNOT_BE_DEFERRED, stored)
        case {"errors": errors}:
            return Outcome(
                "error", str(wrong_arguments((each["loc"], each["msg"]) for each in errors)), stored
            )
    return Outcome("error", stored.get("message", "The tool failed."), stored)


def _with_result(result: Any, text: str) -> Any:
    return replace(result, result=text)


async def _made_plain(result: Any) -> Any:
    returned = result.result
    if isinstance(returned, ToolReturn):
        value = (await succeeded_async(returned.return_value)).value
        return replace(result, result=replace(returned, return_value=value, metadata=None))
    return replace(result, result=(await succeeded_async(returned)).value)


def _without_files(value: Any) -> Any:
    match value:
        case {"kind": "binary", "media_type": media_type}:
            return f"[A file ({media_type}), which cannot be shown here.]"
        case list():
            return [_without_files(item) for item in value]
    return value
