"""Whatever a host's generator yields or raises, the log is valid and the error is clear."""

import asyncio
import datetime
import itertools

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from sessions_app import api
from sessions_app.api import Done, Error, ReasoningDelta, TextDelta, ToolResult, ToolStart, Usage, Working
from sessions_app.models import Event, JournalRecord, Session
from sessions_app.protocol.events import Cancelled, Record, Start, ToolApproval
from sessions_app.protocol.fold import Fold
from sessions_app.testing import run_sessions

HI = TextDelta("Hi")
CALL, RESULT = ToolStart("a", "look", {}), ToolResult("a", "ok", "seen")
CYCLE = {}
CYCLE["self"] = CYCLE
SCRIPTS = {}


def nested(depth):
    return {"in": nested(depth - 1)} if depth else {}


async def scripted(context):
    for item in SCRIPTS.pop(context.session_id):
        if isinstance(item, BaseException):
            raise item
        if isinstance(item, float):
            await asyncio.sleep(item)
        else:
            yield item


def not_async(context):
    yield HI


@pytest.fixture
def produce(settings, user):
    def run(script, kept=(), producer="scripted", **limits):
        """`kept` is what an earlier run left in the log before its worker was lost."""
        entry = {"PRODUCER": f"{__name__}.{producer}", "IDEMPOTENT": True}
        settings.UNBROKEN = {"MODELS": {"own": entry}, "MAX_STARTS_PER_MINUTE": 0, **limits}
        session = api.start("hello", user=user)
        for number, event in enumerate(kept, 2):
            data = Record.of(number, event).data
            Event.objects.create(session_id=session.id, number=number, at=0, type=event.type, data=data)
        if kept:
            began = '{"type": "began", "kind": "producer", "name": "", "after": 1}'
            JournalRecord.objects.create(session_id=session.id, number=1, data=began)
            Session.objects.filter(id=session.id).update(epoch=1)
        SCRIPTS[session.id] = script
        run_sessions()
        fold = Fold()
        for record in session.follow():
            fold.apply(record.id, record.event)
        snapshot = session.result()
        assert (snapshot["phase"], snapshot["text"]) == (fold.phase, fold.answer.text)
        return snapshot

    return run


def outline(answer):
    return [part.get("text") or f"{part['name']} {part['status']}" for part in answer["parts"]]


@pytest.mark.parametrize(
    ("faulty", "said"),
    [
        (["text"], "yielded a str, but may yield only TextDelta"),
        ([None], "yielded a NoneType"),
        ([Start("m")], "yielded a Start"),
        ([Cancelled()], "yielded a Cancelled"),
        ([ToolApproval("a", "pay", {})], "yielded a ToolApproval"),
        ([TextDelta(b"bytes")], "a bytes, not a string"),
        ([RESULT], "a result for a call that is not open"),
        ([CALL, RESULT, RESULT], "a result for a call that is not open"),
        ([CALL, CALL], "the id of one that is still open"),
        ([CALL, ToolResult("a", "fine", "")], "ToolResult that cannot be stored"),
        ([CALL, ToolResult("a", "ok", {"n": 1})], "Expected `str`, got `object`"),
        ([ToolStart(None, "look", {})], "ToolStart that cannot be stored"),
        ([ToolStart("a", "look", [1])], "input that is no dict"),
        ([ToolStart("a", "look", {"it": object()})], "ToolStart that cannot be stored"),
        ([ToolStart("a", "look", CYCLE)], "ToolStart that cannot be stored"),
        ([ToolStart("a", "look", nested(300))], "32 levels"),
        ([Done("stop"), Done("stop")], "yielded a Done after its ending"),
        ([Done("stop"), HI], "after its ending"),
        ([Done("because")], "Done that cannot be stored"),
        ([Error(None, "code")], "Error that cannot be stored"),
        ([Usage(-1, 0)], "impossible number"),
        ([Done("stop", Usage(0, 2**63))], "impossible number"),
        ([SystemExit()], "raised SystemExit"),
        ([asyncio.CancelledError()], "raised CancelledError"),
    ],
)
def test_a_fault_is_named_and_the_text_kept(produce, faulty, said):
    answer = produce([HI, *faulty])
    assert (answer["error"]["code"], answer["text"]) == ("bad_producer", "Hi")
    assert said in answer["error"]["message"]


def test_it_must_be_an_async_generator(produce):
    assert "not an async generator" in produce([], producer="not_async")["error"]["message"]


def test_an_exception_is_logged_without_its_message(produce, caplog):
    answer = produce([HI, CALL, KeyError("sk-secret")])
    assert (answer["error"]["code"], outline(answer)) == ("internal", ["Hi", "look interrupted"])
    assert "in scripted" in caplog.text
    assert "sk-secret" not in caplog.text + str(answer)


def test_endings(produce):
    assert produce([HI])["finishReason"] == "stop"
    assert produce([HI, Done("length")])["finishReason"] == "length"
    assert produce([Error("Closed today.", "closed")])["error"] == {
        "message": "Closed today.",
        "code": "closed",
    }
    assert produce([TextDelta(""), ReasoningDelta("hm")])["error"]["code"] == "empty_answer"
    assert outline(produce([CALL])) == ["look interrupted"]


def test_usage_is_added_up_or_estimated(produce):
    assert produce([Usage(1, 2), HI, Usage(3, 4)])["usage"] == {"inputTokens": 4, "outputTokens": 6}
    assert produce([Usage(1, 2), HI, Done("stop", Usage(5, 6))])["usage"] == {
        "inputTokens": 5,
        "outputTokens": 6,
    }
    assert produce([HI])["usage"] == {"inputTokens": 2, "outputTokens": 1, "estimated": True}


def test_awkward_values_are_stored(produce):
    awkward = {"day": datetime.date(2030, 1, 2), 1: float("nan"), "text": "x\0\ud83c"}
    script = [
        TextDelta("\ud83c"),
        0.01,
        TextDelta("\udf89"),
        ToolStart("a", "look", awkward),
        RESULT,
        CALL,
        RESULT,
    ]
    text, first, second = produce(script)["parts"]
    assert text["text"] == "🎉"
    assert first["input"] == {"day": "2030-01-02", "1": None, "text": "x\ufffd\ufffd"}
    assert first["toolCallId"] != second["toolCallId"]


@pytest.mark.parametrize(
    "script",
    [
        [TextDelta("x" * 10**7)],
        itertools.repeat(ReasoningDelta("x" * 100)),
        itertools.cycle([CALL, ToolResult("a", "ok", "x" * 1000)]),
        [ToolStart("a", "look", {"at": "x" * 10**6})],
        [Error("x" * 10**6, "long")],
    ],
)
def test_the_size_limit_holds(produce, script):
    answer = produce(script, MAX_ANSWER_BYTES=10_000)
    assert answer["error"]["code"] == "answer_too_long"
    assert len(str(answer)) < 20_000


def test_calls_are_limited_and_their_output_cut(produce, monkeypatch):
    monkeypatch.setattr("sessions_app.runtime.run.producer.MOST_CALLS", 3)
    answer = produce(itertools.cycle([CALL, ToolResult("a", "ok", "多" * 10**5)]), MAX_TOOL_OUTPUT_BYTES=1000)
    assert (answer["error"]["code"], len(answer["parts"])) == ("tool_rounds", 3)
    assert 500 < len(answer["parts"][0]["output"].encode()) < 1200


@pytest.mark.parametrize("script", [[3600.0], itertools.repeat(TextDelta("")), [Done("stop"), 3600.0]])
def test_no_progress_is_a_stall(produce, script):
    assert produce(script, STALL_SECONDS=0.1)["error"]["code"] == "stalled"


def test_endless_progress_meets_the_time_limit(produce):
    assert produce(itertools.repeat(Working()), MAX_ANSWER_SECONDS=0.3)["error"]["code"] == "answer_timeout"


OTHER, BYE = [ToolStart("b", "other", {}), ToolResult("b", "ok", "")], TextDelta("Bye")


@pytest.mark.parametrize(
    ("kept", "again", "parts"),
    [
        ([HI], [HI, BYE], ["HiBye"]),
        ([HI, CALL, RESULT, BYE], [HI, CALL, RESULT, BYE], ["Hi", "look ok", "look ok", "Bye"]),
        ([HI, CALL], [HI, CALL, RESULT, BYE], ["Hi", "look interrupted", "look ok", "Bye"]),
        ([CALL, HI, RESULT], [CALL, HI, RESULT, BYE], ["look ok", "Hi", "look ok", "Bye"]),
        ([CALL, RESULT], [CALL, RESULT, CALL, RESULT], ["look ok"] * 3),
        ([HI, CALL], [BYE, *OTHER], ["Hi", "look interrupted", "Bye", "other ok"]),
        ([HI, CALL, RESULT], [BYE], ["Hi", "look ok", "Bye"]),
    ],
)
def test_a_second_run_shows_each_call_but_says_nothing_twice(produce, kept, again, parts):
    answer = produce(again, kept, MAX_ANSWER_SECONDS=10**10)
    assert (answer["phase"], answer["recoveries"], outline(answer)) == ("completed", 1, parts)


ITEMS = [
    HI,
    ReasoningDelta("hm"),
    TextDelta(""),
    CALL,
    RESULT,
    *OTHER,
    Usage(1, 1),
    Done("stop"),
    ValueError(),
]


@examples(max_examples=30)
@given(
    script=st.lists(st.sampled_from(ITEMS), max_size=8), kept=st.sampled_from([[], [CALL], [CALL, RESULT]])
)
def test_any_script_leaves_a_valid_ended_log(produce, script, kept):
    assert produce(script, kept, MAX_ANSWER_SECONDS=10**10)["phase"] in ("completed", "failed")
