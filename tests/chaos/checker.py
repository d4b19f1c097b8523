"""Judges a run by what clients saw and what tools recorded. It uses no code of the product's."""

import re
from collections import Counter, defaultdict

from .plan import SCRIPT
from .users import ENDINGS

TAKEOVERS = ("resumed", "recovered")
ASKS_AND_CALLS = ("tool_start", "tool_approval", "input_request")
IDEMPOTENT = ("look_up", "read")


def violations(answers, runs, finished):
    """Return `(kind, description)` for each broken promise. `finished` counts that hook's rows by session."""
    runs_by_answer = defaultdict(list)
    for run in runs:
        runs_by_answer[int(run["key"].partition("/")[0])].append(run)
    found = []
    for seen in answers:
        own = runs_by_answer.pop(seen.plan.number, [])
        faults = [*_delivery(seen), *_ending(seen), *_withdrawals(seen), *_text(seen, own)]
        faults += [*_calls(seen, own), *_repeats(seen, own), *_questions(seen)]
        if seen.plan.assistant == SCRIPT and finished[seen.session] != 1:
            faults.append(("not finished once", f"its hook committed {finished[seen.session]} times"))
        found += [(kind, f"answer {seen.plan.number} ({seen.session}): {what}") for kind, what in faults]
    return found + [("stray run", f"no client knows answer {number}") for number in runs_by_answer]


def _of_type(events, *types):
    return [event for event in events if event["type"] in types]


def _delivery(seen):
    yield from (("bad reply", surprise) for surprise in seen.surprises)
    for events in [*seen.readings, seen.replay]:
        ids = [int(event["id"]) for event in events]
        if len(set(ids)) < len(ids):
            yield "doubled", f"a reader got the ids {ids}"
        elif ids != sorted(ids):
            yield "out of order", f"a reader got the ids {ids}"
        elif ids != list(range(1, len(seen.replay) + 1)):
            yield "lost", f"a reader got the ids {ids}, and the log has {len(seen.replay)} events"
        for event, stored in zip(events, seen.replay, strict=False):
            if event["id"] == stored["id"] and event != stored:
                yield "changed", f"a reader saw {event}, and the log has {stored}"
                break


def _ending(seen):
    endings = [event for event in seen.replay if event["type"] in ENDINGS]
    if not endings or endings != seen.replay[-1:]:
        yield "not one ending", f"its endings are {endings}"
    elif endings[0]["type"] == "cancelled" and not seen.stopped:
        yield "wrong ending", "it was cancelled, but nobody asked"
    elif endings[0]["type"] == "error" and endings[0]["code"] != "recovery_exhausted":
        yield "wrong ending", f"it failed: {endings[0]['message']}"


def _withdrawals(seen):
    """Only the text of the reply that was cut may go: none before a call, and none of the run's own."""
    for event in _of_type(seen.replay, "recovered"):
        since = seen.replay[int(event["keep"]) : int(event["id"])]
        if _of_type(since, *ASKS_AND_CALLS) or "<" in _joined(since):
            yield "wrong withdrawal", f"{event} reaches back too far"
    said = Counter(re.findall(r"<\w+=", _joined(seen.replay)))
    yield from (("said twice", words) for words, count in said.items() if count > 1)


def _joined(events):
    return "".join(event["delta"] for event in _of_type(events, "text_delta"))


def _text(seen, runs):
    """It is what one unbroken answer says, with one try of the model's for each reply, or else its start."""
    kept = []
    for event in seen.replay:
        kept = [each for each in kept if int(each["id"]) <= int(event["keep"])] if "keep" in event else kept
        kept.append(event)
    text, plan = _joined(kept), seen.plan
    whole = _own_words(seen, text, runs) if plan.assistant == SCRIPT else ""
    for step in range(len(plan.rounds) + 1):
        attempt = re.match(rf"{plan.number}/{step}/(\w+)", text[len(whole) :])
        whole += "".join(plan.text(step, attempt[1] if attempt else "?"))
    if text != whole and (_of_type(seen.replay, "done") or not whole.startswith(text)):
        yield "wrong text", f"it says {text!r}"
    snapshot = seen.snapshot or {}
    if (snapshot.get("text"), snapshot.get("lastEventId")) != (text, str(len(seen.replay))):
        yield "wrong text", f"the snapshot differs from the log: {snapshot}"


def _own_words(seen, text, runs):
    """What `Script` must have said: a result that each step really gave, and the user's own answer."""
    said, words = dict(re.findall(r"<(\w+)=(\w+)>", text)), ""
    for name in ("reserve", "read"):
        possible = [run["output"] for run in runs if run["key"].endswith(name)]
        if name not in IDEMPOTENT and _of_type(seen.replay, *TAKEOVERS):
            possible.append("interrupted")
        words += f"<{name}={said[name] if said.get(name) in possible else '?'}>"
    return f"{words}<answer={seen.choice}>"


def _calls(seen, runs):
    def by_id(*types):
        return {event["toolCallId"]: event for event in _of_type(seen.replay, *types)}

    starts, approvals, results = by_id("tool_start"), by_id("tool_approval"), by_id("tool_result")
    if (starts | approvals).keys() != results.keys():
        yield "open call", "calls and results do not pair"
    cards = Counter(event["input"]["key"] for event in (starts | approvals).values())
    yield from (("said twice", f"{key} has {count} calls") for key, count in cards.items() if count > 1)
    for call_id, start in starts.items():
        result, key = results.get(call_id, {}), start["input"]["key"]
        outputs = [run["output"] for run in runs if run["key"] == key]
        if result.get("status") != "interrupted" and result.get("output") not in outputs:
            yield "wrong result", f"no run gave {result}"
        if start["name"] == "refund" and not seen.decisions.get(call_id):
            yield "stray run", f"{key} started without approval"
    logged = {start["input"]["key"] for start in starts.values()}
    for run in runs:
        if run["key"] not in logged and not run["key"].endswith(("reserve", "read")):
            yield "stray run", f"{run['key']} ran without a tool_start"


def _repeats(seen, runs):
    """Only what is idempotent may run again, and only once for each takeover that found it open."""
    results = {event["toolCallId"]: int(event["id"]) for event in _of_type(seen.replay, "tool_result")}
    while_open = {
        start["input"]["key"]: seen.replay[int(start["id"]) : results.get(start["toolCallId"])]
        for start in _of_type(seen.replay, "tool_start")
    }
    question = next((int(event["id"]) for event in _of_type(seen.replay, "input_request")), None)
    for key, count in Counter(run["key"] for run in runs).items():
        takeovers = _of_type(while_open.get(key, seen.replay[:question]), *TAKEOVERS)
        if count > 1 + len(takeovers) * key.endswith(IDEMPOTENT):
            yield "run twice", f"{key} ran {count} times"


def _questions(seen):
    asked, closed = (
        [each["requestId"] for each in _of_type(seen.replay, kind)]
        for kind in ("input_request", "input_result")
    )
    if len(asked) > 1:
        yield "said twice", f"it asked {len(asked)} times"
    if asked != closed:
        yield "open call", "questions and their results do not pair"
