"""A model step's tool calls: asked for together, run concurrently, each closed by one result."""

import asyncio
import copy
import secrets
from collections.abc import Mapping
from typing import Any

from django.contrib.auth import get_user_model

from ..models import Session
from ..protocol.events import Note, ToolApproval, ToolResult, ToolStart, Usage
from ..protocol.fold import ToolPart
from ..protocol.phases import Phase
from ..providers.base import ToolCall
from ..store import db, decisions
from ..store.writer import Log
from ..tools import Outcome, Tool, ToolContext, ToolError, run_call
from ..tools.arguments import parse_arguments
from ..tools.outcome import clipped, failed
from .lease import Lease
from .step import Reply
from .tasks import spawn

UNKNOWN_OUTCOME = "The call was interrupted. Its outcome is unknown: it may still have taken effect."
CUT_OFF = "Not run: the reply was cut off before this call had its arguments."
NAME_LENGTH = 200
UNPARSED_BYTES = 4096  # kept of arguments that are not a JSON object


class CancelRequested(Exception):
    """A cancel was found in the table before the worker's poll brought it."""


def new_call_id() -> str:
    return f"call_{secrets.token_hex(6)}"


def close_open_calls(log: Log) -> None:
    # The undecided first, or the log would pass through a state that reads as waiting for them.
    for call in sorted(log.progress.fold.open_calls, key=lambda call: call.status == "running"):
        if call.status == "running":
            log.append(ToolResult(call.tool_call_id, "interrupted", UNKNOWN_OUTCOME))
        else:
            log.append(
                ToolResult(call.tool_call_id, "denied", "Not run: the answer ended before an approval.")
            )


class Calls:
    def __init__(self, log: Log, tools: Mapping[str, Tool], lease: Lease, decided: asyncio.Event) -> None:
        self._log = log
        self._fold = log.progress.fold
        self._tools = tools
        self._lease = lease
        self._decided = decided
        self._running: dict[str, asyncio.Task[Outcome]] = {}

    def begin(self, reply: Reply, usage: Usage | None) -> None:
        """Open the step's calls. One that cannot run gets its result in the same commit, unapproved."""
        results = []
        for index, call in enumerate(reply.calls):
            call_id = new_call_id()
            arguments, fault = self._examine(call, reply.cut_off and call is reply.calls[-1])
            kind = ToolApproval if not fault and self._tools[call.name].approval else ToolStart
            first = index == 0
            note = Note(
                ends_step=first,
                step_usage=usage if first else None,
                step_extra=reply.finish.extra if first else None,
                provider_call_id=call.provider_id,
                call_extra=call.extra,
            )
            self._log.append(kind(call_id, call.name[:NAME_LENGTH], arguments), note)
            if fault:
                results.append(ToolResult(call_id, *fault))
        for result in results:
            self._log.append(result)

    def _examine(self, call: ToolCall, cut_off: bool) -> tuple[Any, Outcome | None]:
        """The call's input, and why it cannot run."""
        arguments: Any = clipped(call.arguments, UNPARSED_BYTES)
        try:
            if cut_off and not call.arguments.strip():
                raise ToolError(CUT_OFF)
            arguments = parse_arguments(call.arguments)
            self._tool(call.name).check(arguments)
        except Exception as error:
            return arguments, failed(call.name, error, self._log.session.id)
        return arguments, None

    def _tool(self, name: str) -> Tool:
        if name not in self._tools:
            raise ToolError(f"There is no such tool. Available: {', '.join(self._tools) or 'none'}.")
        return self._tools[name]

    def interrupt_unrepeatable(self) -> None:
        """After a takeover: a call that may have run is run again only if that is harmless."""
        for call in self._fold.open_calls:
            tool = self._tools.get(call.name)
            if call.status == "running" and not (tool and tool.idempotent):
                self._log.append(ToolResult(call.tool_call_id, "interrupted", UNKNOWN_OUTCOME))

    async def settle(self) -> None:
        """Return when each call has its result, or when only approvals are open."""
        try:
            while self._fold.open_calls:
                if self._decided.is_set():
                    await self._apply_decisions()
                if self._fold.phase is Phase.WAITING:
                    return
                await self._start_stored_calls()
                await self._next_news()
                self._record_finished()
        except (asyncio.CancelledError, CancelRequested):
            await self._stop_running()
            raise

    async def _start_stored_calls(self) -> None:
        """A call's start is stored, under the lease, before it runs; and none runs after a Stop."""
        await self._log.committed()
        running = [call for call in self._fold.open_calls if call.status == "running"]
        new = [call for call in running if call.tool_call_id not in self._running]
        stopped = bool(new) and await db.read_patiently(_cancelling, self._log.session.id)
        if stopped:
            raise CancelRequested
        await self._lease.until_fresh()
        for call in new:
            self._running[call.tool_call_id] = spawn(self._run(call), f"tool {call.name}")

    async def _apply_decisions(self) -> None:
        self._decided.clear()
        asked = {call.tool_call_id: call for call in self._fold.open_calls if call.status != "running"}
        if not asked:
            return
        for decision in await db.read_patiently(decisions.decided, self._log.session.id, list(asked)):
            call = asked[decision.call_id]
            if decision.approved:
                self._log.append(ToolStart(call.tool_call_id, call.name, call.input))
            else:
                output = f"The user denied this call. {decision.reason}".strip()
                self._log.append(ToolResult(call.tool_call_id, "denied", output))

    async def _run(self, call: ToolPart) -> Outcome:
        session, user = self._log.session, None
        try:
            tool = self._tool(call.name)  # it may have gone while the call waited for approval
            if tool.context_parameter and session.owner_id is not None:
                user = await db.read_patiently(_user, session.owner_id)
        except Exception as error:
            return failed(call.name, error, self._log.session.id)
        context = ToolContext(user, session.id, session.conversation_id, call.tool_call_id)
        # A copy, or a tool that changes its arguments would change the fold.
        return await run_call(tool, copy.deepcopy(call.input), context)

    async def _next_news(self) -> None:
        if not self._running:
            return
        decided = spawn(self._decided.wait(), "wait for a decision")
        try:
            await asyncio.wait([decided, *self._running.values()], return_when=asyncio.FIRST_COMPLETED)
        finally:
            decided.cancel()

    def _record_finished(self) -> None:
        for call_id, task in list(self._running.items()):
            if task.done():
                del self._running[call_id]
                outcome = Outcome("interrupted", UNKNOWN_OUTCOME) if task.cancelled() else task.result()
                self._log.append(ToolResult(call_id, *outcome))

    async def _stop_running(self) -> None:
        for task in self._running.values():
            task.cancel()
        if self._running:
            await asyncio.wait(self._running.values())
        # A stopped call stays open, for the ending to close or the next worker to judge.
        self._running = {call_id: task for call_id, task in self._running.items() if not task.cancelled()}
        self._record_finished()


def _cancelling(session_id: Any) -> bool:
    return Session.objects.filter(id=session_id, phase=Phase.CANCELLING).exists()


def _user(user_id: Any) -> Any:
    return get_user_model()._default_manager.get(pk=user_id)
