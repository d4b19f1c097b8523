"""Against a real llama.cpp server. Collected only if LLAMA_CPP_URL gives its address, with /v1."""

import os

import pytest

from tests.support.client import types
from tests.support.model_server import DONE, STOP
from tests.support.site import NO_LIMITS

from .support import calling, results

each_api = pytest.mark.parametrize("name", ["chat", "anthropic"])
QUESTION = "Why is the sky blue? Answer in three sentences."


@pytest.fixture(scope="module")
def server(build_site, model):
    chat = {"BASE_URL": os.environ["LLAMA_CPP_URL"], "PARAMS": {"temperature": 0, "max_tokens": 60}}
    anthropic = chat | {"PROVIDER": "pydantic-ai", "MODEL": "anthropic:local"}
    models = {"scripted": {"BASE_URL": model.url}, "chat": chat, "anthropic": anthropic}
    for name in ("chat", "anthropic"):
        models[f"brief {name}"] = models[name] | {"PARAMS": {"max_tokens": 3}, "TOOLS": []}
    site = build_site(MODELS=models, TOOLS=["tests.models.live_tools"], **NO_LIMITS)
    yield site.serve()
    site.close()


def approve_and_finish(client, session):
    for event in client.events(session):
        if event["type"] == "tool_approval":
            client.decide(session, event["toolCallId"])
    return client.answer(session)


@each_api
def test_a_call_is_approved_run_and_answered(alice, model, server, name):
    # A tiny model calls a tool only after examples, so the scripted model takes the first two turns.
    conversation = {}
    for city in ("Paris", "Tokyo"):
        prompt = f"What is the weather in {city}?"
        model.scripts[prompt] = (
            calling(("get_weather", {"city": city})),
            [f"It is sunny in {city}.", STOP, DONE],
        )
        model.requests[prompt] = []
        example = approve_and_finish(alice, alice.create(prompt, **conversation))
        conversation = {"conversationId": example["conversationId"]}

    (asked := server.site.folder / "asked").unlink()
    session = alice.create("What is the weather in Berlin?", model=name, **conversation)
    answer = approve_and_finish(alice, session)
    assert types(alice.finish(session))[-5:] == [
        "tool_approval",
        "tool_start",
        "tool_result",
        "text_delta",
        "done",
    ]
    assert (results(answer), asked.read_text()) == ([("ok", "It is sunny in Berlin.")], "Berlin\n")
    assert "Berlin" in answer["text"]
    assert "estimated" not in answer["usage"]


@each_api
def test_the_output_limit_is_told(alice, name):
    answer = alice.answer(alice.create("Tell me a long story.", model=f"brief {name}"))
    assert (answer["finishReason"], answer["usage"]["outputTokens"]) == ("length", 3)


@each_api
def test_a_prompt_beyond_the_context_is_named_and_the_conversation_goes_on(alice, name):
    refused = alice.answer(alice.create("word " * 200_000, model=f"brief {name}"))
    assert refused["error"]["code"] == "context_length"
    assert alice.answer(alice.follow_up(refused["id"], "Hello!", model=f"brief {name}"))["text"]


@pytest.fixture(scope="module")
def bare(build_site, model):
    """With no setting but the address. The model's own server has temperature 0."""
    models = {"real": {"BASE_URL": os.environ["LLAMA_CPP_URL"]}, "scripted": {"BASE_URL": model.url}}
    site = build_site(MODELS=models, **NO_LIMITS)
    yield site.serve()
    site.close()


def test_a_history_beyond_the_context_is_trimmed(bare):
    alice = bare.client()
    answer = alice.answer(alice.create("word " * 6000, model="scripted"))
    answer = alice.answer(alice.follow_up(answer["id"], "Say hello.", model="real"))
    assert (answer["error"], answer["omittedTurns"], bool(answer["text"])) == (None, 1, True)


@pytest.mark.timeout(2400)
def test_a_chat_of_100_turns_keeps_answering_with_no_setting(bare):
    alice = bare.client()
    answer = None
    for number in range(100):
        notes = " ".join(f"Box {number}{shelf} holds {shelf + 2} apples." for shelf in range(4))
        prompt = f"{notes}\nReply in one short sentence: what is in the boxes?"
        session = alice.follow_up(answer["id"], prompt) if answer else alice.create(prompt)
        answer = alice.answer(session)
        assert (number, answer["error"], answer["finishReason"]) == (number, None, "stop")
        print(number, answer["omittedTurns"], answer["usage"])
    assert answer["omittedTurns"] > 30


def text_in(events):
    return "".join(event["delta"] for event in events if event["type"] == "text_delta")


@pytest.mark.timeout(1200)
def test_an_answer_killed_at_ten_points_is_unbroken_for_a_client_that_joins_deltas(bare):
    whole, seen = text_in(bare.client().finish(bare.client().create(QUESTION))), []
    session = bare.client().create(QUESTION)
    for point in range(10):
        for event in bare.client().events(session, len(seen)):
            seen.append(event)
            if types(seen).count("resumed") == point and len(text_in(seen)) > len(whole) * point / 12:
                break
        bare.restart()
        print(
            f"killed after {len(text_in(seen))} of {len(whole)} characters:", whole.startswith(text_in(seen))
        )
    seen += bare.client().events(session, len(seen))
    assert (text_in(seen), types(seen).count("resumed"), seen[-1]["finishReason"]) == (whole, 10, "stop")
