"""Whatever the model, the tools and the user do, the log is valid and the conversation can go on."""

from itertools import takewhile

from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.protocol.text import clean
from tests.support.model_server import CALLS, DONE, STOP, Status, chunk, history_fault

from .support import FINE, Mark, goes_on, usage

MARK = "<mark>"
TEXT = st.text(st.sampled_from("a 字\n\0\ud83c\udf89"), max_size=4)
TALK = (
    TEXT | TEXT.map(lambda text: chunk({"reasoning_content": text})) | st.sampled_from([0.005, b": ping\n\n"])
)
CALL = st.tuples(
    st.sampled_from(
        [
            *[("refund", f'{{"mark": "{MARK}"}}')] * 3,
            ("refund", "{}"),
            ("add", '{"a": 1}'),
            ("add", '{"a":'),
            ("echo", ""),
            ("explode", '{"how": "value"}'),
            ("explode_async", '{"how": "told"}'),
            ("wait_briefly", '{"mark": "brief"}'),
            ("no such", "[]"),
        ]
    ),
    st.sampled_from([None, "", "lookup:0", "other"]),
)
ENDING = st.sampled_from(
    [
        *[[CALLS, usage(3, 2), DONE]] * 3,
        [STOP],
        [DONE],
        [chunk(finish="length"), DONE],
        [chunk(finish="content_filter")],
        ["cut"],
        [{"error": {"message": "no"}}],
    ]
)
REPLY = st.tuples(st.lists(TALK, max_size=3), st.lists(CALL, max_size=3), ENDING)
REFUSAL = st.sampled_from([400, 401, 429, 500])
TURN = st.tuples(
    st.lists(st.one_of(REPLY, REPLY, REPLY, REFUSAL), min_size=1, max_size=3),
    st.none() | st.integers(1, 8),  # the event at which the user presses Stop
    st.lists(st.booleans(), min_size=9, max_size=9),  # the user's decisions
)


def script_of(reply, server, marks):
    if isinstance(reply, int):
        return [Status(reply, {"error": "no"}, {"Retry-After": "0"})]
    talk, calls, ending = reply
    pieces = []
    for index, ((name, arguments), call_id) in enumerate(calls):
        marks.append(mark := Mark(server))
        arguments = arguments.replace(MARK, mark.name)
        for function in ({"name": name, "arguments": arguments[:3]}, {"arguments": arguments[3:]}):
            pieces.append(chunk({"tool_calls": [{"index": index, "id": call_id, "function": function}]}))
    return [*talk, *pieces, *ending]


@settings(max_examples=70)
@given(turns=st.lists(TURN, min_size=1, max_size=2))
def test_any_turns_leave_a_valid_log_and_history(server, model, turns):
    alice, session = server.client(), None
    for replies, stop_at, decisions in turns:
        marks, approved, verdicts = [], set(), iter(decisions)
        scripts = [*(script_of(reply, server, marks) for reply in replies), FINE]
        prompt = model.script(*scripts)
        session = alice.follow_up(session, prompt) if session else alice.create(prompt)
        for event in alice.events(session):
            if int(event["id"]) == stop_at:
                alice.cancel(session)
            if event["type"] == "tool_approval":
                verdict = next(verdicts)
                if alice.decide(session, event["toolCallId"], verdict).status_code == 202 and verdict:
                    approved.add(event["input"]["mark"])

        answer, requests = alice.answer(session), model.requests[prompt]
        assert not any(history_fault(request.body["messages"]) for request in requests)
        assert (answer["error"] or {}).get("code") != "internal"
        assert all(mark.runs() <= (mark.name in approved) for mark in marks)
        played = scripts[: len(requests)]
        if answer["phase"] != "cancelled":
            # What follows a break is written only if it joins the text before.
            unbroken = list(takewhile(lambda script: script[-1] != "cut", played))
            expected = "".join(map(text_of, played[: len(unbroken) + 1]))
            assert answer["text"] == expected if unbroken == played else answer["text"].startswith(expected)
            assert {mark.name for mark in marks if mark.runs()} == approved
        if answer["phase"] == "completed":
            assert answer["text"].strip()
            assert played_to_its_end(played[-1])
    goes_on(alice, model, session)


def text_of(script):
    """Halves of a character join, unless reasoning comes between them."""
    thinks = [isinstance(item, dict) and "'reasoning_content': ''" not in str(item) for item in script]
    runs = [""]
    for item, breaks in zip(script, thinks, strict=True):
        if isinstance(item, str):
            runs[-1] += item
        elif breaks:
            runs.append("")
    return "".join(map(clean, runs))


def played_to_its_end(script):
    return script[-1] == DONE or "finish_reason" in str(script[-1])
