"""Chat completions as different servers write them, without a network."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.conf import Model
from sessions_app.protocol.events import ReasoningDelta, TextDelta, Usage
from sessions_app.protocol.text import clean
from sessions_app.providers.base import Finish, ProviderError, ToolCall
from sessions_app.providers.chat_completions.reader import LONGEST_CHUNK, Reader
from tests.support.model_server import DONE, STOP, chunk

from .support import usage


def wire(*items):
    chunks = (chunk({"content": item}) if isinstance(item, str) else item for item in items)
    return b"".join(
        each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode() for each in chunks
    )


def read(*reads):
    reader, outputs = Reader(Model(name="m")), []
    for data in (*filter(None, reads), b""):
        if not reader.ended:
            outputs += reader.feed(data)
    try:
        return [*outputs, *reader.conclude()]
    except ProviderError as error:
        return [*outputs, error]


def said(outputs, kind=TextDelta):
    return clean("".join(output.delta for output in outputs if isinstance(output, kind)))


def piece(name=None, arguments=None, **fields):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]})


PLAIN = wire("He", "llo", STOP, DONE)
FRAMINGS = {
    "plain": PLAIN,
    "CRLF": PLAIN.replace(b"\n", b"\r\n"),
    "BOM": b"\xef\xbb\xbf" + PLAIN,
    "no space": PLAIN.replace(b"data: ", b"data:"),
    "no blank lines": PLAIN.replace(b"\n\n", b"\n"),
    "no last line break": wire("Hello", STOP).rstrip(),
    "comments and fields": b": PROCESSING\n\nretry: 5\nid: 1\nevent: message\n" + PLAIN,
    "pings": b"event: ping\ndata: ping\n\ndata:\n\ndata: {}\n\n" + PLAIN,
    "several data lines": b'data: {"choices":\ndata: [{"delta":{"content":"Hello"}}]}\n\n' + wire(STOP),
    "Azure's filter results": wire(
        {"choices": [], "prompt_filter_results": []}, "Hello", STOP, {"choices": [{"finish_reason": None}]}
    ),
    "nulls": wire({"choices": None, "usage": None, "error": None}, chunk({"content": None}), "Hello", STOP),
    "empty finish reason": wire(chunk({"content": "He", "tool_calls": []}, finish=""), "llo", STOP),
    "text with the finish reason": wire(chunk({"content": "Hello"}, finish="STOP")),
    "a refusal": wire(chunk({"refusal": "Hello"}), STOP),
    "not streamed": json.dumps(
        {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}, indent=2
    ).encode(),
    "text after the end": PLAIN + wire("more"),
}


@pytest.mark.parametrize("data", FRAMINGS.values(), ids=FRAMINGS)
def test_framings_read_the_same_however_they_are_split(data):
    for reads in ([data], [data[n : n + 1] for n in range(len(data))]):
        outputs = read(*reads)
        assert (said(outputs), outputs[-1]) == ("Hello", Finish("stop"))


@given(st.lists(st.text(st.characters(exclude_categories=[]))), st.data())
def test_any_text_survives_any_split(texts, data):
    body = wire(*texts, STOP, DONE)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)))))
    outputs = read(*(body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)))
    assert said(outputs) == clean("".join(texts))


FIELDS = "choices delta content reasoning reasoning_details tool_calls function name arguments id index"
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*FIELDS.split(), "text", "error", "usage"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(JSON | JSON.map(chunk) | st.binary(), max_size=4))
def test_nonsense_ends_in_a_finish_or_a_clear_error(items):
    assert isinstance(read(wire(*items, b"\n\n", STOP))[-1], Finish | ProviderError)


def test_the_text_of_one_read_is_one_delta_of_each_kind():
    thought = chunk({"reasoning_content": "hm", "reasoning": "hm"})
    assert read(wire(thought, thought, "a", "b", STOP))[:-1] == [ReasoningDelta("hmhm"), TextDelta("ab")]


def test_content_as_blocks():
    blocks = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "a"},
    ]
    assert read(wire(chunk({"content": blocks}), STOP))[:-1] == [ReasoningDelta("hm"), TextDelta("a")]


def test_reasoning_details_are_joined_for_sending_back():
    def detail(**fields):
        return chunk({"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]})

    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    pieces = [detail(text="a", signature=""), detail(text="b"), detail(signature="s")]
    outputs = read(wire(*pieces, chunk({"reasoning_details": [sealed]}), STOP))
    assert said(outputs, ReasoningDelta) == "ab"
    whole = {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    assert outputs[-1].extra == {"fields": {"reasoning_details": [whole, sealed]}}


A, B = '{"a":1}', '{"b":2}'
TWO_CALLS = {
    "interleaved": [
        *(piece("f", "", index=0, id="1"), piece("g", '{"b"', index=1, id="2")),
        *(piece(None, A, index=0), piece(None, ":2}", index=1)),
    ],
    "no index": [piece("f", '{"a"', id="1"), piece(None, ":1}"), piece("g", B, id="2")],
    "no index or id": [piece("f", '{"a"'), piece(None, ":1}"), piece("g", B, id="")],
    "one index": [piece("f", A, index=0, id="1"), piece("g", B, index=0, id="2")],
    "one index and one id": [piece("f", A, index=0, id="0"), piece("g", B, index=0, id="0")],
    "name in each piece": [
        *(piece("f", '{"a"', index=0, id="1"), piece("f", ":1}", index=0, id="1")),
        *(piece("f", "", index=0, id="1"), piece("g", B, index=1)),
    ],
    "new id in each piece": [
        piece("f", "", index=0, id="1"),
        piece("", A, index=0, id="9"),
        piece("g", B, index=1),
    ],
    "arguments before the name": [piece(None, A, index=1), piece("f", index=1), piece("g", B, index=2)],
    "arguments as objects": [piece("f", {"a": 1}, index=0), piece("g", {"b": 2}, index=1)],
    "an empty piece": [piece("f", A, index=0), piece("g", B, index=1), piece("", "", index=2, id="")],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
def test_calls_are_put_together(pieces):
    calls = [output for output in read(wire(*pieces, STOP)) if isinstance(output, ToolCall)]
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("f", {"a": 1}), ("g", {"b": 2})]


def test_two_bare_calls_of_one_tool_stay_two():
    outputs = read(wire(piece("f", A), piece("f", B), STOP))
    assert outputs[-3:-1] == [ToolCall("f", A), ToolCall("f", B)]


def test_a_signature_may_follow_its_call():
    signature = chunk({"tool_calls": [{"extra_content": {"google": "s"}}]})
    assert read(wire(piece("f", A), signature, STOP))[-2] == ToolCall("f", A, extra={"google": "s"})


def test_thinking_that_only_the_total_counts_is_output():
    assert Usage(10, 25) in read(wire("a", STOP, usage(10, 5, total_tokens=35)))


@pytest.mark.parametrize(
    "fields",
    [{"prompt_tokens_details": {"cached_tokens": 8}}, {"prompt_cache_hit_tokens": 8}, {"cached_tokens": 8}],
)
def test_cached_input_is_counted(fields):
    assert Usage(10, 5, cached_input_tokens=8) in read(wire("a", STOP, usage(10, 5, **fields)))


@pytest.mark.parametrize("counts", [(0, 0), (-1, 5), (10**30, 1), (None, None)])
def test_impossible_counts_are_no_usage(counts):
    assert read(wire("a", STOP, usage(*counts))) == [TextDelta("a"), Finish("stop")]


FAILURES = {
    "error": (wire({"error": {"message": "busy"}}), "model_error"),
    "error as text": (wire({"error": "busy"}), "model_error"),
    "error in the choice": (wire({"choices": [{"error": {"code": 429, "message": "x"}}]}), "rate_limited"),
    "error event": (b'event: error\ndata: {"message":"busy"}\n\n', "model_error"),
    "error line": (b'error: {"code":400,"message":"exceeds the context size"}\n\n', "context_length"),
    "error without a wrapper": (wire({"object": "error", "message": "busy"}), "model_error"),
    "error after the finish": (wire(STOP, {"error": {"message": "busy"}}), "model_error"),
    "finish reason error": (wire(chunk(finish="error")), "model_error"),
    "vLLM's abort": (wire(chunk(finish="abort")), "model_error"),
    "DeepSeek's overload": (wire(chunk(finish="insufficient_system_resource")), "model_error"),
    "Gemini's bad call": (wire(chunk(finish="function_call_filter: MALFORMED_FUNCTION_CALL")), "model_error"),
    "broken JSON": (b'data: {"choices":[{"del\n\n' + wire("more", STOP), "model_protocol"),
    "too many calls": (wire(*(piece("f", A, index=n) for n in range(200)), STOP), "tool_calls"),
}


@pytest.mark.parametrize(("data", "code"), FAILURES.values(), ids=FAILURES)
def test_a_failure_comes_after_the_text_of_the_same_read(data, code):
    outputs = read(wire("Half") + data + DONE)
    assert (said(outputs), outputs[-1].code) == ("Half", code)


def test_an_end_inside_a_chunk_is_a_cut():
    assert read(wire("Half", b'data: {"choi'))[-1].code == "model_cut_off"


def test_an_endless_line_is_refused():
    assert "more than" in read(b"data: ", *[b"x" * 4096] * (LONGEST_CHUNK // 4096))[-1].message
