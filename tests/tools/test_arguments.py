"""Arguments in the wrong wrapping are taken as meant, and right ones are never changed."""

import json
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.tools import ToolError, tool
from sessions_app.tools.arguments import as_meant, parse_arguments


class Line(pydantic.BaseModel):
    sku: str
    sizes: list[int] = []
    parts: list[Line] = []


@tool
def order(
    numbers: list[int],
    name: str = "",
    lines: list[Line] | None = None,
    tags: Annotated[list[str], pydantic.Field(description="Any words.")] = (),
    prices: dict[str, list[float]] | None = None,
    pair: tuple[str, bool] = ("", False),
    level: Literal[1, 2] = 1,
    either: str | list[str] = "",
    anything=None,
): ...


SCHEMA = order.unbroken_tool.parameters
NUMBERS = '{"numbers": [4, 5]}'


def meant(text, schema=SCHEMA):
    return as_meant(parse_arguments(text if isinstance(text, str) else json.dumps(text)), schema)


@pytest.mark.parametrize(
    "text",
    [
        '{"numbers": "[4, 5]"}',
        '{"numbers": ["4", " 5"]}',
        json.dumps(NUMBERS),
        json.dumps(json.dumps('{"numbers": "[4, 5]"}')),
        f"```json\r\n{NUMBERS}\r\n```",
        f"\ufeff `{NUMBERS}` ",
        f"<tool_call>\n{NUMBERS}\n</tool_call>",
        f"{NUMBERS}<|call|>",
        f"{NUMBERS}}}",
        f"{{}}{NUMBERS}",
        NUMBERS * 2,
        f"[{NUMBERS}]",
        "{'numbers': [4, 5,], 'name': None,}",
        "{numbers: [4, 5]}",
        {"arguments": {"numbers": [4, 5]}},
        {"parameters": NUMBERS},
        {"type": "object", "properties": {"numbers": [4, 5]}},
        {"numbers": [4, 5], "level": None},
    ],
    ids=str,
)
def test_wrong_wrapping_is_taken_off(text):
    assert meant(text) == {"numbers": [4, 5]}


def test_a_whole_call_in_place_of_its_arguments():
    schema = {"properties": {"numbers": {"type": "array"}}, "type": "object"}
    call = {"type": "function", "function": {"name": "order", "arguments": NUMBERS}}
    assert meant(call, schema) == {"numbers": [4, 5]}


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({"lines": '[{"sku": "7", "parts": "[{\\"sku\\": \\"8\\", \\"sizes\\": \\"[1]\\"}]"}]'},
         {"lines": [{"sku": "7", "parts": [{"sku": "8", "sizes": [1]}]}]}),
        ({"lines": {"sku": "7"}}, {"lines": [{"sku": "7"}]}),
        ({"lines": ['{"sku": "7"}']}, {"lines": [{"sku": "7"}]}),
        ({"lines": "null"}, {"lines": None}),
        ({"tags": "['it\\'s', 'a \"b\", True']"}, {"tags": ["it's", 'a "b", True']}),
        ({"tags": "007"}, {"tags": ["007"]}),
        ({"tags": "7"}, {"tags": ["7"]}),
        ({"prices": '{"tea": "[1.5]"}'}, {"prices": {"tea": [1.5]}}),
        ({"pair": '["true", "true"]'}, {"pair": ["true", True]}),
        ({"level": "2"}, {"level": 2}),
    ],
    ids=str,
)  # fmt: skip
def test_values_get_the_type_that_the_schema_asks_for(sent, expected):
    assert meant({"numbers": 4, **sent}) == {"numbers": [4], **expected}
    order.unbroken_tool.check({"numbers": [4], **expected})


@pytest.mark.parametrize(
    "sent",
    [
        {"name": "[1, 2]", "either": '["a"]', "anything": '{"a": 1}'},
        {"numbers": None},
        {"numbers": "[4, 5"},
        {"tags": "a, b"},
        {"name": "Bob", "arguments": {"numbers": [1]}},
    ],
    ids=str,
)
def test_what_is_right_or_doubtful_is_left_for_the_check(sent):
    assert meant(sent) == sent


@pytest.mark.parametrize(
    "schema",
    [{"properties": {"input": {"type": "object"}}}, {"type": "object"}, {"additionalProperties": {}}],
)
def test_an_argument_may_have_an_envelopes_name(schema):
    assert meant({"input": {"a": 1}}, schema) == {"input": {"a": 1}}


@pytest.mark.parametrize(
    "text", ['{"a": [1', '{"a": "b', "{'a': 'b", '{"a": 1}{"a": 2}', '{"a": 1}, "b": 2}', '{"a": ["b" "c"]}']
)
def test_nothing_is_guessed(text):
    with pytest.raises(ToolError, match="not valid JSON"):
        parse_arguments(text)


@pytest.mark.parametrize("unit", ['"\\', "'\\", "`", ", ", "<a", "a ", "{}", " "])
def test_a_megabyte_of_anything_is_read_once(unit):
    with pytest.raises(ToolError):
        parse_arguments("{" + unit * 400_000)


def test_an_encoded_value_obeys_the_same_limits():
    with pytest.raises(ToolError, match="nested"):
        meant({"numbers": "[" * 40 + "]" * 40})
    assert meant({"tags": '["\\ud83c"]'}) == {"tags": ["\ufffd"]}


WORDS = st.sampled_from(
    [
        "type",
        "properties",
        "items",
        "anyOf",
        "$ref",
        "enum",
        "required",
        "prefixItems",
        "additionalProperties",
        "array",
        "object",
        "string",
        "null",
        "#",
        "#/items",
        "input",
        "a",
        "[1]",
        "5",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(WORDS, JSON, max_size=3), st.dictionaries(WORDS, JSON, max_size=3))
def test_no_schema_breaks_it(arguments, schema):
    assert isinstance(as_meant(arguments, schema), dict)


@given(st.text(st.characters(min_codepoint=1, codec="utf-8")), JSON, st.lists(st.integers(-9, 9)))
def test_right_arguments_are_never_changed(text, anything, numbers):
    sent = {"numbers": numbers, "name": text, "tags": [text], "either": text, "anything": anything}
    assert meant(sent) == sent
