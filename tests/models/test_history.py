"""What a model is told of the conversation before."""

import re

import pytest

from tests.support.client import types
from tests.support.model_server import DONE, STOP, Status, chunk

from .support import FINE, calling, goes_on

TOO_LONG = [Status(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})]


@pytest.fixture
def turn(alice, model):
    """Runs a turn that answers `text`; returns its session, and the answers that the model was told."""

    def turn(text, after=None, **fields):
        prompt = model.script([text, STOP, DONE])
        session = alice.follow_up(after, prompt, **fields) if after else alice.create(prompt, **fields)
        alice.finish(session)
        messages = model.requests[prompt][0].body["messages"]
        return session, [each["content"] for each in messages if each["role"] == "assistant"]

    return turn


def test_a_model_sees_only_its_own_branch(turn):
    root, _ = turn("root")
    first, _ = turn("first", root)
    edited, seen = turn("edited", root, parentId=root)
    assert seen == ["root"]
    assert turn("newest", root)[1] == ["root", "edited"]
    assert turn("back", root, parentId=first)[1] == ["root", "first"]
    assert turn("new root", edited, parentId=None)[1] == []


def test_the_oldest_turns_are_left_out_and_the_log_says_so(turn, alice):
    session = None
    for letter in "abc":
        session, seen = turn(letter * 900, session, model="small")
    assert (len(seen), alice.snapshot(session)["omittedTurns"]) == (2, 0)
    session, seen = turn("d", session, model="small")
    assert [text[0] for text in seen] == ["c"]  # far, so that the start need not move again soon
    assert types(alice.finish(session)) == ["start", "history_trimmed", "text_delta", "done"]
    assert alice.snapshot(session)["omittedTurns"] == 2


def test_a_prompt_above_the_estimate_is_left_to_the_server(alice):
    assert alice.answer(alice.create("x" * 9000, model="small"))["text"] == "Hello."


def test_a_refused_prompt_is_not_sent_again(turn, alice, model):
    root, _ = turn("root")
    refused = alice.follow_up(root, model.script(TOO_LONG))
    assert "too long for the context" in alice.answer(refused)["error"]["message"]
    assert [each["role"] for each in goes_on(alice, model, refused)] == ["user", "assistant", "user"]


def test_a_prompt_that_met_an_outage_is_still_known(ask, alice, model):
    answer, _ = ask([Status(503, "", {"Retry-After": "0"})])
    assert goes_on(alice, model, answer["id"])[0]["content"] == answer["prompt"]


def test_a_result_that_overflowed_the_context_is_shortened_afterwards(ask, alice, model):
    answer, _ = ask(calling(("repeat", {"text": "x", "times": 200_000})), TOO_LONG)
    assert len(goes_on(alice, model, answer["id"])[2]["content"]) <= 1000


def test_a_result_that_a_filter_refused_is_left_out_afterwards(ask, alice, model):
    filtered = [Status(400, {"error": {"code": "content_filter"}})]
    answer, _ = ask(calling(("repeat", {"text": "ru", "times": 3})), filtered)
    assert "rururu" not in str(goes_on(alice, model, answer["id"]))


def test_another_model_gets_no_reasoning_signature_or_call_id_of_the_first(ask, alice, model):
    thought = chunk({"reasoning_content": "hm", "extra_content": {"signature": "s"}})
    answer, _ = ask([thought, *calling(("add", {"a": 1}))], FINE)
    sent = goes_on(alice, model, answer["id"], model="other")[2]
    assert sent.keys() == {"role", "content", "tool_calls"}
    assert re.fullmatch("[a-zA-Z0-9]{9}", sent["tool_calls"][0]["id"])
