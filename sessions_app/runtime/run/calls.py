"""Tool calls: shown together, approved where that is needed, run concurrently, each closed by one result."""

import asyncio
import copy
import hashlib
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ... import tracing
from ...protocol.events import Note, ToolApproval, ToolResult, ToolStart, ToolStatus
from ...protocol.fold import ToolPart
from ...protocol.sources import told
from ...store import access, db
from ...tools import Outcome, Tool, ToolContext, ToolError
from ...tools.calling import RunningCall
from ...tools.definition import for_rule
from ...tools.outcome import described, failed
from ...tools.progress import Reporter
from .. import spans
from . import closing, extras
from .host import Host
from .operations import Operation, Operations, Pause

logger = logging.getLogger(__name__)

NAME_LENGTH = 200


def new_call_id() -> str:
    return f"call_{secrets.token_hex(6)}"


def digest(arguments: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(arguments, order="sorted")).hexdigest()[:16]


@dataclass
class Wanted:
    """A call that a model, or the run's code, asks for."""

    name: str
    tool: Tool | None
    arguments: Any
    fault: ToolError | None = None  # why it cannot run, if that is known already
    note: Note | None = None
    key: str = ""  # a replay takes it for a stored call only if this is the same too
    keep_value: bool = False  # the run's code needs the result as JSON, not only its text


class Made(NamedTuple):
    """A call that has ended, as the log and the journal have it."""

    status: ToolStatus
    output: str
    value: Any  # see `Wanted.keep_value`
    told: str  # for a model: the output with its numbered sources


class Calls:
    """Makes the tool calls of one run, whether a model, an agent or the run's own code asks for them."""

    def __init__(
        self, operations: Operations, host: Host, context: Callable[[Any, str], ToolContext]
    ) -> None:
        self._operations = operations
        self._log = operations.log
        self._host = host
        self._context = context  # from the user and the call's id

    async def make(self, wanted: Sequence[Wanted]) -> list[Made]:
        """Whatever happens to a call is its outcome, not an exception."""
        operations = [
            self._operations.operation("call", f"{each.name[:NAME_LENGTH]}\n{each.key}", new_call_id())
            for each in wanted
        ]
        if any(operation.is_new for operation in operations):
            await self._operations.replay.finish()
        # All are examined first, so that their cards are stored in one commit.
        with self._operations.preparing():
            examined = [
                await self._examine(each, operation) if operation.is_new else False
                for each, operation in zip(wanted, operations, strict=True)
            ]
        calls = [self._make(*each) for each in zip(wanted, operations, examined, strict=True)]
        return [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)

    async def _examine(self, wanted: Wanted, operation: Operation) -> Outcome | bool:
        """Why the call cannot run, or else whether it needs an approval."""
        try:
            if wanted.fault or not wanted.tool:
                raise wanted.fault or ToolError("There is no such tool.")
            checked = wanted.tool.check(wanted.arguments)
        except Exception as error:
            return failed(wanted.name, error, self._log.session.id)
        needed = await self._needs_approval(wanted.tool, checked, operation)
        approver = wanted.tool.approver
        # Only a warning, since an authentication backend may grant a permission that has no row.
        if needed and approver and not await db.read_patiently(access.permission_name, approver):
            message = "session=%s A call of %s waits for the permission %s, which is not in the database."
            logger.warning(message, self._log.session.id, wanted.name, approver)
        return needed

    async def _needs_approval(self, tool: Tool, checked: dict[str, Any], operation: Operation) -> bool:
        if not callable(rule := tool.approval):
            return rule
        context = self._context(await self._operations.gate(), operation.began.ref)
        try:
            return bool(await self._host.call(rule, context, **for_rule(rule, checked)))
        except Exception as error:
            message = "session=%s A call of %s waits for an approval, because its rule failed with %s"
            logger.error(message, self._log.session.id, tool.name, described(error))
            return True

    async def _make(self, wanted: Wanted, operation: Operation, examined: Outcome | bool) -> Made:
        value = await operation.perform(partial(self._carry_out, wanted, operation, examined))
        fold = self._log.progress.fold
        call: Any = fold.calls[operation.began.ref]
        return Made(call.status, call.output, value, told(call, fold.answer))

    async def _carry_out(self, wanted: Wanted, operation: Operation, examined: Outcome | bool) -> Any:
        call_id, name, tool = operation.began.ref, wanted.name[:NAME_LENGTH], wanted.tool
        if operation.is_new and tool and examined is True:
            asked = ToolApproval(call_id, name, wanted.arguments, tool.approver, tool.front_end)
            self._log.append(asked, wanted.note)
        elif operation.is_new:
            self._log.append(ToolStart(call_id, name, wanted.arguments), wanted.note)
        call = self._log.progress.fold.calls[call_id]
        ran_before = call.status == "running" and operation.may_have_run
        try:
            if isinstance(examined, Outcome):
                outcome = examined
            elif ran_before and not (tool and tool.idempotent):
                outcome = Outcome("interrupted", closing.UNKNOWN_OUTCOME)
            elif call.front_end:
                decision = await self._operations.decision(call_id, just_asked=operation.is_new)
                given = closing.from_front_end(decision)
                self._log.append(replace(given, output=self._operations.within_room(given.output)))
                return None
            elif call.status == "awaiting_approval" and not await self._approved(call, operation):
                return None
            elif not tool:
                outcome = Outcome("error", "Not run: this tool is no longer offered.")
            else:
                outcome = await self._traced(tool, call, operation, ran_before)
        except asyncio.CancelledError:
            if not self._operations.stopping and call.output is None:  # the run's own code gave it up
                extras.close_call(self._log, closing.cut_short(call))
            raise
        output = self._operations.within_room(outcome.output)
        extras.close_call(self._log, ToolResult(call_id, outcome.status, output), outcome.extras)
        return outcome.value if wanted.keep_value and output == outcome.output else None

    async def _approved(self, call: ToolPart, operation: Operation) -> bool:
        decision = await self._operations.decision(call.tool_call_id, just_asked=operation.is_new)
        if decision.approved:
            self._log.append(ToolStart(call.tool_call_id, call.name, call.input, decision.decided_by))
        else:
            self._log.append(closing.denial(decision, bool(call.approver)))
        return decision.approved

    async def _traced(self, tool: Tool, call: ToolPart, operation: Operation, ran_before: bool) -> Outcome:
        outcome = None
        with tracing.span(f"execute_tool {call.name}") as span:
            try:
                return (outcome := await self._run(tool, call, operation, ran_before))
            finally:
                spans.describe_call(span, call, outcome)

    async def _run(self, tool: Tool, call: ToolPart, operation: Operation, ran_before: bool) -> Outcome:
        running, report = None, Reporter(partial(self.show_progress, call.tool_call_id))
        try:
            operation.mark(may_have_run=True)
            context = self._context(await self._operations.gate(), call.tool_call_id)
            # A copy, or a tool that changes its arguments would change the fold.
            running = RunningCall(tool, copy.deepcopy(call.input), context, self._host.start, report)
            return await running.outcome()
        except asyncio.CancelledError:
            if running and (outcome := await running.stop()):
                return outcome
            if ran_before or (running and running.job.began):
                raise
            if self._operations.stopping is not Pause.HANDING_OVER:
                return Outcome("interrupted", closing.NEVER_STARTED)
            operation.mark(may_have_run=False)
            raise
        finally:
            report.close()

    def show_progress(self, call_id: str, text: str) -> None:
        if not self._operations.stopping:
            extras.show_progress(self._log, call_id, text)
