"""The checker can fail: on a record with each kind of fault, and on a real run without fencing."""

import copy

import pytest

from tests.chaos.checker import violations
from tests.chaos.model import Plan
from tests.chaos.run import run, summary
from tests.chaos.users import Seen

EVENTS = [
    {"type": "start"},
    {"type": "text_delta", "delta": "7/0/a/0 "},
    {"type": "tool_start", "toolCallId": "c", "name": "pay", "input": {"key": "7/0/pay"}},
    {"type": "tool_result", "toolCallId": "c", "status": "ok", "output": "paid"},
    {"type": "text_delta", "delta": "7/1/b"},
    {"type": "recovered", "keep": "4"},
    {"type": "text_delta", "delta": "7/1/c/0 "},
    {"type": "done"},
]
FAULTS = {
    "lost": lambda seen, runs: seen.readings[0].pop(4),
    "doubled": lambda seen, runs: seen.readings[0].insert(1, seen.replay[1]),
    "out of order": lambda seen, runs: seen.readings[0].insert(1, seen.readings[0].pop(2)),
    "changed": lambda seen, runs: seen.readings[0][4].update(delta="other"),
    "not one ending": lambda seen, runs: seen.replay.append({"id": "9", "type": "cancelled"}),
    "wrong ending": lambda seen, runs: seen.replay[-1].update(type="cancelled"),
    "wrong text": lambda seen, runs: seen.replay[6].update(delta="7/1/c/"),
    "run twice": lambda seen, runs: runs.append(runs[0]),
    "stray run": lambda seen, runs: runs.append(runs[0] | {"call": "unknown", "key": "7/1/pay"}),
    "wrong result": lambda seen, runs: runs.clear(),
    "bad reply": lambda seen, runs: seen.surprises.append("500"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_of_fault_is_found(kind):
    log = [{"id": str(number), **event} for number, event in enumerate(EVENTS, 1)]
    snapshot = {"text": "7/0/a/0 7/1/c/0 ", "lastEventId": "8"}
    seen = Seen(Plan(7, 1, 0, [["pay"]]), "s", readings=[copy.deepcopy(log)], replay=log, snapshot=snapshot)
    runs = [{"key": "7/0/pay", "session": "s", "call": "c", "output": "paid"}]
    assert violations([seen], runs) == []
    FAULTS[kind](seen, runs)
    assert kind in dict(violations([seen], runs))


@pytest.mark.slow
async def test_a_run_without_fencing_fails(tmp_path):
    result = await run(
        tmp_path, answers=0, seed=1, users=45, fencing=False, only=["long_freeze"], patience=10
    )
    assert dict(result.violations).keys() & {"changed", "run twice"}, summary(result)
