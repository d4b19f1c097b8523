"""Requests in the form that a server takes, and the clients that send them."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sessions_app.conf import Model
from sessions_app.protocol.events import ReasoningDelta, TextDelta, Usage
from sessions_app.protocol.transcript import Call, Step, Turn
from sessions_app.providers import Providers, pool, schemas
from sessions_app.providers.base import Finish, ModelRequest, ProviderError, ToolCall
from sessions_app.tools import Tool
from tests.support.model_server import DONE, STOP, Status

from .other_apis import APIS, SIGNATURE
from .support import FINE, calling


def tool(name, **properties):
    return Tool(name, "", {"type": "object", "properties": properties}, print, dict)


def refused(message, status=400):
    return [Status(status, {"error": {"message": message}})]


@pytest.fixture
async def send(model, monkeypatch):
    """Returns the outputs of one request with these replies, and the bodies that the server got."""
    providers = Providers()
    monkeypatch.setattr(model, "takes_prefill", True)

    async def send(*replies, entry=None, earlier=(), steps=(), **fields):
        entry, prompt = Model(name="m", base_url=model.url, **entry or {}), model.script(*replies)
        request = ModelRequest(model=entry, turns=[*earlier, Turn(prompt, list(steps), "m")], **fields)
        outputs = [output async for output in (await providers.for_model(entry)).stream(request)]
        return outputs, [each.body for each in model.requests[prompt]]

    yield send
    await providers.close()


USED = Step(
    "hm", "", [Call("call_1", "add", {}, "ok", "2", "their-long-id")], {"reasoning_as": "reasoning_content"}
)
FULL = {
    "entry": {"params": {"temperature": 0.25, "max_tokens": 9000, "store": False}},
    "instructions": "Be brief.",
    "steps": [USED],
    "tools": [tool("add", a={"const": "one"}), *(tool(f"tool{n}") for n in range(130))],
}
# A refusal, and a part of the body that it must remove.
CURES = [
    ("Extra inputs are not permitted, field: 'stream_options'", "stream_options"),
    ("Unsupported value: 'temperature' does not support 0.25 with this model.", "temperature"),
    ("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", '"max_tokens"'),
    ("'max_tokens' is too large: 9000. This model's maximum context length is 4096 tokens", "9000"),
    ("messages.1.assistant.reasoning_content: property is unsupported", "reasoning_content"),
    ("Tool call id was their-long-id but must be a-z, A-Z, 0-9, with a length of 9.", "their-long-id"),
    ("messages: text content blocks must be non-empty", '"content": ""'),
    ("Developer instruction is not enabled for models/gemma-3-27b-it", '"system"'),
    ("Invalid 'tools': array too long. Expected an array with maximum length 128, but got 131", "tool127"),
    ("Unknown name \"const\" at 'tools[0].function_declarations[0].parameters'", "const"),
    ("registry.ollama.ai/library/gemma3:latest does not support tools", '"tool'),
]


@pytest.mark.parametrize(("message", "cause"), CURES)
async def test_what_a_server_refuses_is_changed_and_remembered(send, message, cause):
    outputs, (first, second) = await send(refused(message), FINE, **FULL)
    assert (outputs[-1], cause in json.dumps(first), cause in json.dumps(second)) == (
        Finish("stop"),
        True,
        False,
    )
    assert "Be brief." in json.dumps(second)
    assert cause not in json.dumps((await send(FINE, **FULL))[1])


async def test_a_safeguard_is_never_dropped_and_a_wrong_guess_is_forgotten(send):
    with pytest.raises(ProviderError, match="store"):
        await send(refused("Neither store nor temperature is supported"), **FULL)
    _, (body,) = await send(FINE, **FULL)
    assert (body["store"], body["temperature"]) == (False, 0.25)


async def test_one_conversations_stale_signature_changes_nothing_for_others(send):
    _, (_, second) = await send(refused("Invalid `signature` in `thinking` block"), FINE, steps=[USED])
    _, (later,) = await send(FINE, steps=[USED])
    assert ("hm" in str(second["messages"][1]), "hm" in str(later["messages"][1])) == (False, True)


async def test_gemini_gets_a_placeholder_for_the_signature_of_anothers_call(send):
    _, (_, second) = await send(refused("Function call is missing a thought_signature"), FINE, steps=[USED])
    assert "skip_thought_signature_validator" in str(second)


async def test_calls_are_told_one_at_a_time_or_in_words_if_the_server_wants_that(send):
    both = Step(calls=[Call(name, "add", {}, "ok", "2") for name in "ab"])
    _, (_, body) = await send(
        refused("This model only supports single tool-calls at once!"), FINE, steps=[both]
    )
    assert [each["role"] for each in body["messages"]] == ["user", *["assistant", "tool"] * 2]
    _, (_, body) = await send(refused("The toolConfig field must be defined"), FINE, steps=[both])
    assert [each["role"] for each in body["messages"]] == ["user"]


async def test_a_name_that_starts_with_a_digit_is_changed_on_the_wire_alone(send):
    outputs, (body,) = await send(calling(("t_3d", {})), tools=[tool("3d")])
    assert (body["tools"][0]["function"]["name"], outputs[-2].name) == ("t_3d", "3d")


async def test_the_output_schema_is_enforced_only_where_that_is_safe(send):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    for fields in ({"tools": [tool("add")]}, {"prefix": '{"a'}):
        assert "response_format" not in (await send(FINE, output_schema=schema, **fields))[1][0]
    _, (first, second) = await send(refused("Not here."), FINE, output_schema=schema)
    assert (first["response_format"]["json_schema"]["schema"], "response_format" in second) == (schema, False)


async def test_reasoning_in_tags_is_reasoning(send):
    outputs, _ = await send(["<th", "ink>Hm.</think>It is 42.", STOP, DONE])
    assert outputs == [ReasoningDelta("Hm."), TextDelta("It is 42."), Finish("stop")]


KEYWORDS = [
    "items",
    "anyOf",
    "oneOf",
    "allOf",
    "properties",
    "$defs",
    "a",
    "required",
    "enum",
    "type",
    "$ref",
]
LEAVES = st.sampled_from([True, None, "array", "object", "null", "a", "#", "#/$defs/a", "#/properties/a", 3])
NODES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner)
)


@given(st.dictionaries(st.sampled_from(KEYWORDS), NODES))
def test_any_schema_becomes_a_plain_one(schema):
    def check(node):
        assert isinstance(node["type"], str)
        assert node.keys() <= {"type", "enum", "items", "properties", "required"}
        assert set(node.get("required", ())) <= set(node.get("properties", ()))
        for inner in [node["items"]] if node["type"] == "array" else node.get("properties", {}).values():
            check(inner)

    repaired = schemas.repaired(schema)
    assert (repaired["type"], repaired.keys() & {"anyOf", "oneOf", "allOf", "enum"}) == ("object", set())
    check(schemas.plain(repaired))


def api(name):
    return {"provider": "pydantic-ai", "model": APIS[name].model, "api_key": "k"}


def text_in(outputs):
    return "".join(each.delta for each in outputs if type(each) is TextDelta)


async def test_anthropics_pause_goes_on(send):
    claude = APIS["anthropic"]
    paused, rest = claude.text("One,", reason="pause_turn"), claude.text(" two.")
    outputs, (_, second) = await send(paused, rest, entry=api("anthropic"))
    assert (text_in(outputs), outputs[-2:]) == ("One, two.", [Usage(14, 6), Finish("stop", cited_from=0)])
    assert second["messages"][-1]["content"][0]["text"] == "One,"


async def test_a_block_of_only_newlines_is_not_sent_back_to_anthropic(send):
    claude = APIS["anthropic"]
    outputs, _ = await send(claude.call("\n\n"), entry=api("anthropic"))
    (made,) = [each for each in outputs if isinstance(each, ToolCall)]
    step = Step("hm", "", [Call("c", "add", {}, "ok", "3", made.provider_id)], outputs[-1].extra)
    _, (body,) = await send(claude.text("3"), entry=api("anthropic"), steps=[step])
    sent = body["messages"][1]["content"]
    assert ([block["type"] for block in sent], sent[0]["signature"]) == (["thinking", "tool_use"], SIGNATURE)


async def test_a_refusals_text_in_responses_is_shown(send):
    outputs, _ = await send(APIS["responses"].refusal("I cannot."), entry=api("responses"))
    assert (text_in(outputs), outputs[-1].reason) == ("I cannot.", "content_filter")


@pytest.mark.parametrize("name", APIS)
async def test_each_api_is_sent_an_output_schema_and_a_prefix(send, name):
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
    _, (body,) = await send(APIS[name].text("{}"), entry=api(name), output_schema=schema)
    assert "colour" in json.dumps(body)
    _, (body,) = await send(APIS[name].text("b"), entry=api(name), prefix="So far")
    assert "So far" in json.dumps((body.get("messages") or body.get("contents") or body["input"])[-1])


class Own:
    """A host's provider, which reads its entry once."""

    open = set()

    def __init__(self, model):
        self.words = f"{model.api_key} {model.system_prompt}"
        Own.open.add(self)

    async def stream(self, request):
        yield TextDelta(self.words)
        await asyncio.sleep(0)
        yield Finish("stop" if self in Own.open else "unknown")

    async def close(self):
        Own.open.remove(self)


async def test_each_tenant_has_its_own_client_and_few_are_kept():
    providers, entry = Providers(), Model(name="m", provider=f"{__name__}.Own")

    async def begin(key):
        own = replace(entry, api_key=key)
        request = ModelRequest(model=own, instructions=f"for {key}", turns=[Turn("hi")])
        outputs = (await providers.for_model(own)).stream(request)
        assert await anext(outputs) == TextDelta(f"{key} for {key}")
        return outputs

    slow = await begin("slow")
    for tenant in range(3 * pool.MOST_IDLE):
        assert [each async for each in await begin(str(tenant))] == [Finish("stop")]
    assert len(Own.open) <= pool.MOST_IDLE + 2
    assert [each async for each in slow] == [Finish("stop")]
    await providers.close()
    assert not Own.open
