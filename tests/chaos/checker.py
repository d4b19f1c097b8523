"""Judges a run by what clients saw and what tools recorded. It uses no code of the product's."""

from collections import Counter, defaultdict

from .users import ENDINGS


def violations(answers, runs):
    """Return `(kind, description)` for each broken promise."""
    runs_by_session = defaultdict(list)
    for run in runs:
        runs_by_session[run["session"]].append(run)
    found = []
    for seen in answers:
        own_runs = runs_by_session.pop(seen.session, [])
        faults = [*_delivery(seen), *_ending(seen), *_text(seen), *_tools(seen, own_runs)]
        found += [(kind, f"answer {seen.plan.number} ({seen.session}): {what}") for kind, what in faults]
    return found + [("stray run", f"no client knows session {session}") for session in runs_by_session]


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


def _text(seen):
    """Each step's text is one try of the model's, whole unless the answer was cut short there."""
    steps, open_text, settled = [], "", None
    for event in seen.replay:
        if event["type"] == "text_delta":
            open_text += event["delta"]
            continue
        if event["type"] != "recovered":
            steps += [open_text] if open_text else []
        elif event["keep"] != settled:
            yield "wrong text", f"{event} should keep {settled}"
        open_text, settled = "", event["id"]
    done = bool(seen.replay) and seen.replay[-1]["type"] == "done"
    if done and len(steps) != len(seen.plan.rounds) + 1:
        yield "wrong text", f"it has the steps {steps}"
    for step, text in enumerate(steps):
        attempt = [*text.split("/"), "", ""][2]
        whole = "".join(seen.plan.text(step, attempt))
        if text != whole and (done or step < len(steps) - 1 or not whole.startswith(text)):
            yield "wrong text", f"step {step} says {text!r}"
    snapshot = seen.snapshot or {}
    if (snapshot.get("text"), snapshot.get("lastEventId")) != ("".join(steps), str(len(seen.replay))):
        yield "wrong text", f"the snapshot differs from the log: {snapshot}"


def _tools(seen, runs):
    def of_type(*types):
        return {event["toolCallId"]: event for event in seen.replay if event["type"] in types}

    starts, results = of_type("tool_start"), of_type("tool_result")
    if of_type("tool_start", "tool_approval").keys() != results.keys():
        yield "open call", "calls and results do not pair"
    allowed = Counter()
    for call_id, start in starts.items():
        result = results.get(call_id, {})
        while_open = seen.replay[int(start["id"]) : int(result.get("id", len(seen.replay)))]
        takeovers = sum(event["type"] == "recovered" for event in while_open)
        allowed[start["input"]["key"]] = 1 + takeovers * (start["name"] == "look_up")
        outputs = [run["output"] for run in runs if run["call"] == call_id]
        if result.get("status") != "interrupted" and result.get("output") not in outputs:
            yield "wrong result", f"no run gave {result}"
    for key, count in Counter(run["key"] for run in runs).items():
        if count > max(allowed[key], 1):
            yield "run twice", f"{key} ran {count} times"
    for run in runs:
        if run["call"] not in starts:
            yield "stray run", f"{run['key']} ran without a tool_start"
        elif run["key"].endswith("refund") and not seen.decisions.get(run["call"]):
            yield "stray run", f"{run['key']} ran without approval"
