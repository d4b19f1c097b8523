"""Closing calls and questions that an ending, or the run's own code, has cut short."""

import msgspec

from ...models import Decision
from ...protocol.events import InputResult, ToolResult
from ...protocol.fold import ToolPart
from ...store import db, decisions
from ...store.open_log import OpenLog
from . import extras

UNKNOWN_OUTCOME = "The call was interrupted. Its outcome is unknown: it may still have taken effect."
NEVER_STARTED = "Not run: the answer was stopped before this call could start."
UNDECIDED = "Not run: the answer ended before anyone decided."


def denial(decision: Decision, needed_approver: bool) -> ToolResult:
    output = f"{'An approver' if needed_approver else 'The user'} denied this call. {decision.reason}".strip()
    return ToolResult(decision.call_id, "denied", output, decision.decided_by)


def answered(decision: Decision) -> InputResult:
    return InputResult(decision.call_id, "answered", msgspec.json.decode(decision.value), decision.decided_by)


def from_front_end(decision: Decision) -> ToolResult:
    if not decision.value:
        return denial(decision, needed_approver=False)
    output = msgspec.json.decode(decision.value, type=str)
    return ToolResult(decision.call_id, "ok" if decision.approved else "error", output)


def cut_short(call: ToolPart, decision: Decision | None = None) -> ToolResult:
    if call.front_end and decision:
        return from_front_end(decision)
    if call.front_end or call.status == "running":
        return ToolResult(call.tool_call_id, "interrupted", UNKNOWN_OUTCOME)
    if not decision:
        return ToolResult(call.tool_call_id, "denied", UNDECIDED, undecided=True)
    if decision.approved:
        return ToolResult(call.tool_call_id, "interrupted", NEVER_STARTED, decision.decided_by)
    return denial(decision, bool(call.approver))


async def close_open_parts(log: OpenLog) -> None:
    fold = log.progress.fold
    asked = [call.tool_call_id for call in fold.open_calls if call.status != "running"]
    asked += [question.request_id for question in fold.open_questions]
    found = await db.read_patiently(decisions.decided, log.session.id, asked) if asked else []
    decided = {decision.call_id: decision for decision in found}
    for question in fold.open_questions:
        decision = decided.get(question.request_id)
        log.append(answered(decision) if decision else InputResult(question.request_id, "unanswered"))
    # The running ones last, or the log would pass through a state that reads as waiting for the others.
    for call in sorted(fold.open_calls, key=lambda call: call.status == "running"):
        extras.close_call(log, cut_short(call, decided.get(call.tool_call_id)))
    extras.show(log, "retrying", None)
