"""The checker can fail: on a record with each kind of fault, and on a real run without fencing."""

import copy
from collections import Counter

import pytest

from tests.chaos.checker import violations
from tests.chaos.plan import SCRIPT, Plan
from tests.chaos.run import run, summary
from tests.chaos.users import Seen

EVENTS = [
    {"type": "start"},
    {"type": "text_delta", "delta": "<reserve=r1><read=r2>"},
    {"type": "input_request", "requestId": "q"},
    {"type": "input_result", "requestId": "q"},
    {"type": "text_delta", "delta": "<answer=blue>7/0/a/0 7/0/a/1 "},
    {"type": "tool_start", "toolCallId": "c", "name": "pay", "input": {"key": "7/0/pay"}},
    {"type": "tool_result", "toolCallId": "c", "status": "ok", "output": "paid"},
    {"type": "text_delta", "delta": "7/1/b/0 "},
    {"type": "recovered", "keep": "7"},
    {"type": "text_delta", "delta": "7/1/c/0 "},
    {"type": "resumed"},
    {"type": "text_delta", "delta": "7/1/c/1 "},
    {"type": "done"},
]
RUNS = [
    {"key": "7/0/pay", "output": "paid"},
    {"key": "7/reserve", "output": "r1"},
    {"key": "7/read", "output": "r2"},
]


def rewrite(seen, index, **fields):
    """In the log, for its reader and in the snapshot alike, so that no comparison of them finds it."""
    seen.snapshot["text"] = seen.snapshot["text"].replace(
        seen.replay[index].get("delta", "\0"), fields.get("delta", "")
    )
    for events in (seen.replay, *seen.readings):
        events[index].update(fields)


FAULTS = [
    ("lost", lambda seen, runs: seen.readings[0].pop(4)),
    ("doubled", lambda seen, runs: seen.readings[0].insert(1, seen.replay[1])),
    ("out of order", lambda seen, runs: seen.readings[0].insert(1, seen.readings[0].pop(2))),
    ("changed", lambda seen, runs: seen.readings[0][4].update(delta="other")),
    ("not one ending", lambda seen, runs: seen.replay.append({"id": "14", "type": "cancelled"})),
    ("wrong ending", lambda seen, runs: rewrite(seen, -1, type="cancelled")),
    ("wrong text", lambda seen, runs: rewrite(seen, 11, delta="7/1/c/")),  # cut, and called complete
    ("wrong text", lambda seen, runs: rewrite(seen, 11, delta="7/1/d/1 ")),  # two tries spliced
    ("wrong text", lambda seen, runs: rewrite(seen, 11, delta="7/1/c/0 7/1/c/1 ")),  # doubled at the seam
    ("wrong text", lambda seen, runs: rewrite(seen, 1, delta="<reserve=other><read=r2>")),
    ("wrong withdrawal", lambda seen, runs: rewrite(seen, 8, keep="4")),
    ("said twice", lambda seen, runs: rewrite(seen, 7, delta="<read=r2>")),
    ("said twice", lambda seen, runs: rewrite(seen, 10, type="input_request", requestId="again")),
    ("run twice", lambda seen, runs: runs.append(runs[0])),
    ("run twice", lambda seen, runs: runs.append(runs[1])),
    ("run twice", lambda seen, runs: runs.append(runs[2])),  # idempotent, but it had its result
    ("stray run", lambda seen, runs: runs.append({"key": "7/1/pay", "output": ""})),
    ("stray run", lambda seen, runs: rewrite(seen, 5, name="refund")),
    ("wrong result", lambda seen, runs: runs.pop(0)),
    ("not finished once", lambda seen, runs: setattr(seen, "session", "another")),
    ("bad reply", lambda seen, runs: seen.surprises.append("500")),
]


@pytest.mark.parametrize(("kind", "spoil"), FAULTS, ids=[kind for kind, _ in FAULTS])
def test_each_kind_of_fault_is_found(kind, spoil):
    log = [{"id": str(number), **event} for number, event in enumerate(EVENTS, 1)]
    text = "<reserve=r1><read=r2><answer=blue>7/0/a/0 7/0/a/1 7/1/c/0 7/1/c/1 "
    seen = Seen(Plan(7, 2, 0, [["pay"]], SCRIPT), "s", readings=[copy.deepcopy(log)], replay=log)
    seen.snapshot, runs, finished = {"text": text, "lastEventId": "13"}, list(RUNS), Counter(["s"])
    assert violations([seen], runs, finished) == []
    spoil(seen, runs)
    assert kind in dict(violations([seen], runs, finished))


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_run_without_fencing_fails(tmp_path):
    result = await run(
        tmp_path, answers=0, seed=1, users=45, fencing=False, only=["long_freeze"], patience=30
    )
    assert dict(result.violations).keys() & {"changed", "run twice"}, summary(result)
