"""A model step's tool calls: asked for together, run concurrently, each closed by one result."""

import asyncio
import json
import secrets
from collections.abc import Mapping
from typing import Any

from ..protocol.events import Note, ToolApproval, ToolResult, ToolStart, Usage
from ..protocol.fold import ToolPart
from ..protocol.phases import Phase
from ..store import db, decisions
from ..store.writer import Log
from ..tools import Outcome, Tool, ToolContext, run_call
from .lease import Lease
from .step import Reply
from .tasks import spawn

UNKNOWN_OUTCOME = "The call was interrupted. Its outcome is unknown: it may still have taken effect."


def close_open_calls(log: Log) -> None:
    for call in log.progress.fold.open_calls:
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

    def begin(self, reply: Reply, usage: Usage) -> None:
        for index, call in enumerate(reply.calls):
            tool = self._tools.get(call.name)
            kind = ToolApproval if tool and tool.approval else ToolStart
            first = index == 0
            note = Note(
                ends_step=first,
                step_usage=usage if first else None,
                step_extra=reply.finish.extra if first else None,
                provider_call_id=call.provider_id,
                call_extra=call.extra,
            )
            self._log.append(kind(f"call_{secrets.token_hex(6)}", call.name, _parsed(call.arguments)), note)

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
                # A call's start is stored, under the lease, before it runs.
                await self._log.committed()
                await self._lease.until_fresh()
                for call in self._fold.open_calls:
                    if call.status == "running" and call.tool_call_id not in self._running:
                        self._running[call.tool_call_id] = spawn(self._run(call), f"tool {call.name}")
                await self._next_news()
                self._record_finished()
        except asyncio.CancelledError:
            await self._stop_running()
            raise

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
        tool, session = self._tools.get(call.name), self._log.session
        if not tool:
            return Outcome("error", f"There is no such tool. Available: {', '.join(self._tools) or 'none'}.")
        return await run_call(tool, call.input, ToolContext(session.owner_id, session.id, call.tool_call_id))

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


def _parsed(arguments: str) -> Any:
    try:
        parsed = json.loads(arguments or "{}")
    except ValueError:
        return arguments
    return parsed if isinstance(parsed, dict) else arguments
