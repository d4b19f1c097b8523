"""The Python fold and the page's reducer, on the same logs."""

import json
import random
from pathlib import Path

import msgspec
import pytest

from sessions_app.protocol.events import Data, Start, decode_event
from sessions_app.protocol.fold import Answer, Fold

CASES = json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))
EMPTY = json.loads(msgspec.json.encode(Answer()))  # a case may leave these fields out

IN_CHROMIUM = """(jobs) => JSON.stringify(JSON.parse(jobs).map(([snapshot, events]) =>
  events.reduce((state, event) => reduce(state, { type: "event", event }), initialState(snapshot)).answer))"""


def python_fold(jobs):
    answers = []
    for snapshot, events in jobs:
        fold = Fold(snapshot and msgspec.convert(snapshot, Answer))
        for event in events:
            fold.apply(int(event["id"]), decode_event(json.dumps(event)))
        answers.append(json.loads(msgspec.json.encode(fold.answer)))
    return answers


@pytest.fixture
def javascript_fold(reducer_page):
    return lambda jobs: json.loads(reducer_page.evaluate(IN_CHROMIUM, json.dumps(jobs)))


@pytest.fixture(params=["python", "javascript"])
def fold(request):
    """Folds each job, a snapshot or None with the events to apply to it, into an answer."""
    return python_fold if request.param == "python" else request.getfixturevalue("javascript_fold")


def prefixes(events):
    return [(None, events[:cut]) for cut in range(1, len(events) + 1)]


@pytest.mark.parametrize("name", CASES)
def test_a_log_gives_its_answer_however_it_arrives(fold, name):
    events, answer = CASES[name]["events"], EMPTY | CASES[name]["answer"]
    # The snapshots are the server's, as on the page.
    snapshots = list(enumerate(python_fold(prefixes(events)), 1))
    jobs = [
        (None, events),
        (None, [event for event in events for _ in range(2)]),
        *[(None, events[:cut] + events) for cut, _ in snapshots],
        *[(snapshot, events[cut:]) for cut, snapshot in snapshots],
        *[(snapshot, events) for _, snapshot in snapshots],
    ]
    assert fold(jobs) == [answer] * len(jobs)


def random_log(seed):
    chance = random.Random(seed)
    events, calls, settled = [], {}, 0

    def add(kind, **fields):
        nonlocal settled
        events.append({"id": str(len(events) + 1), "type": kind, **fields})
        settled = settled if kind.endswith("_delta") else len(events)

    def open_call(call_id, kind):
        calls[call_id] = kind
        add(kind, toolCallId=call_id, name="tool", input=chance.choice([None, {}, {"a": [1, "二"]}]))

    def close_call(call_id):
        statuses = ["ok", "error"] if calls.pop(call_id) == "tool_start" else ["denied"]
        status = chance.choice([*statuses, "interrupted"])
        add("tool_result", toolCallId=call_id, status=status, output=chance.choice(["", "out"]))

    add("start", model="demo")
    for _ in range(chance.randrange(25)):
        roll = chance.random()
        if roll < 0.08:
            add("recovered", keep=str(settled))
        elif roll < 0.25:
            open_call(f"c{len(events)}", chance.choice(["tool_start", "tool_approval"]))
        elif calls:
            call_id = chance.choice(list(calls))
            approved = calls[call_id] == "tool_approval" and roll < 0.7
            open_call(call_id, "tool_start") if approved else close_call(call_id)
        elif roll < 0.3:
            add("history_trimmed", turns=chance.randrange(1, 9))
        else:
            add(
                chance.choice(["text_delta", "reasoning_delta"]),
                delta=chance.choice(["a", " ", "文\n", "🎉"]),
            )
    for call_id in list(calls):
        close_call(call_id)
    usage = chance.choice([{}, {"usage": {"inputTokens": 1, "outputTokens": 2}}])
    endings = [
        ("done", {"finishReason": "stop"}),
        ("cancelled", {}),
        ("error", {"message": "m", "code": "c"}),
    ]
    kind, fields = chance.choice(endings)
    add(kind, **fields, **usage)
    return events


def test_both_folds_agree_on_random_logs_at_every_cut(javascript_fold):
    for seed in range(0, 300, 50):
        logs = [random_log(each) for each in range(seed, seed + 50)]
        jobs = [job for events in logs for job in prefixes(events)]
        snapshots = python_fold(jobs)
        assert javascript_fold(jobs) == snapshots

        log_of_each = [events for events in logs for _ in events]
        resumed = list(zip(snapshots, log_of_each, strict=True))
        whole = python_fold([(None, events) for events in log_of_each])
        assert javascript_fold(resumed) == python_fold(resumed) == whole


def test_a_copy_keeps_its_items_while_the_fold_goes_on():
    fold = Fold()
    for number, event in enumerate([Start(""), Data("row", "a", 1), Data("row", "b", 1)], 1):
        fold.apply(number, event)
    before = fold.copy_of_answer()
    for number, event in enumerate([Data("row", "a", None), Data("row", "b", 2), Data("row", "a", 3)], 4):
        fold.apply(number, event)
    assert [(each.data_id, each.value) for each in before.data] == [("a", 1), ("b", 1)]
    assert [(each.data_id, each.value) for each in fold.answer.data] == [("b", 2), ("a", 3)]
