"""The phases that only the page knows."""

import pytest

RUN = """(actions) => {
  const state = actions.reduce(reduce, initialState());
  return [phaseOf(state), cursorOf(state)];
}"""


def event(number, kind="text_delta", **fields):
    return {"type": "event", "event": {"id": str(number), "type": kind, "delta": "x", **fields}}


def refused(status):
    return {"type": "refused", "status": status}


START = event(1, "start")
APPROVAL = event(2, "tool_approval", toolCallId="c", name="tool", input={})
FAULT, OFFLINE = {"type": "fault", "online": True}, {"type": "fault", "online": False}
OPEN, PING, STOP, RESUME = ({"type": name} for name in ("open", "ping", "stop", "resume"))

CASES = {
    "nothing yet": ([], "idle", 0),
    "a fault": ([START, FAULT], "reconnecting", 1),
    "a fault while waiting": ([START, APPROVAL, FAULT], "reconnecting", 2),
    "open again": ([START, APPROVAL, FAULT, OPEN], "waiting", 2),
    "a gap": ([START, event(2), event(4)], "reconnecting", 2),
    "an unknown type moves the cursor": ([START, event(2, "novel"), event(3)], "streaming", 3),
    "four failures": ([START, *[FAULT] * 4], "reconnecting", 1),
    "five failures": ([START, *[FAULT] * 5], "failed", 1),
    "opening does not reset the count": ([START, *[OPEN, FAULT] * 5], "failed", 1),
    "a ping does": ([START, *[PING, FAULT] * 9], "reconnecting", 1),
    "an event does": ([START, *[FAULT] * 4, event(2), FAULT], "reconnecting", 2),
    "offline failures do not count": ([START, *[OFFLINE] * 9], "reconnecting", 1),
    "nor does being told to wait": ([START, *[refused(503), refused(429)] * 5], "reconnecting", 1),
    "signed out": ([START, refused(401)], "failed", 1),
    "resume": ([START, *[FAULT] * 5, RESUME], "reconnecting", 1),
    "a failed connection is not final": ([START, *[FAULT] * 5, event(2)], "streaming", 2),
    "a failed connection outranks a stop": ([START, STOP, *[FAULT] * 5], "failed", 1),
    "a stop before the session exists": ([STOP], "cancelling", 0),
    "a stop outranks deltas and faults": ([START, STOP, event(2), FAULT], "cancelling", 2),
    "the answer may finish first": ([START, STOP, event(2, "done")], "completed", 2),
    "the ending is final": ([START, event(2, "cancelled"), event(3), STOP, *[FAULT] * 5], "cancelled", 2),
}


@pytest.mark.parametrize("name", CASES)
def test_phase_and_cursor(reducer_page, name):
    actions, *expected = CASES[name]
    assert reducer_page.evaluate(RUN, actions) == expected
