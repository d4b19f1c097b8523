"""What a model's reply becomes in the log, and what goes back to the model."""

import json

import pytest

from tests.support.model_server import CALLS, DONE, SILENCE, STOP, Status, call, chunk
from tests.support.waiting import wait_for

from .support import FINE, KEY, calling, goes_on, results, usage

DEEP = json.loads("[" * 600 + "]" * 600)
ENDINGS = {
    "an error in a 200": (["Half", {"choices": [], "error": {"message": "busy"}}], None, "model_error"),
    "a clean end of the body": (["Half"], None, "model_cut_off"),
    "a cut inside a call": (["Half", call("add", {"a": 1})], None, "model_cut_off"),
    "an extra too deep to store": (["Half", chunk({"extra_content": DEEP}), STOP], None, "model_protocol"),
    "no finish reason": (["Half", DONE], "unknown", None),
    "no DONE": (["Half", STOP], "stop", None),
    "DONE on a connection that stays open": (["Half", STOP, DONE, SILENCE], "stop", None),
    "length": (["Half", chunk(finish="length"), DONE], "length", None),
    "a filter": (["Half", chunk(finish="content_filter"), DONE], "content_filter", None),
    "a new finish reason": (["Half", chunk(finish="tired"), DONE], "unknown", None),
}


@pytest.mark.parametrize(("reply", "reason", "code"), ENDINGS.values(), ids=ENDINGS)
def test_endings_keep_their_text_and_only_a_break_is_tried_again(ask, alice, model, reply, reason, code):
    answer, requests = ask(reply)
    assert (answer["text"], answer["finishReason"]) == ("Half", reason)
    assert len(requests) == (3 if code == "model_cut_off" else 1)
    assert (answer["error"] or {}).get("code") == code
    assert results(answer) == []
    told = [each["content"] for each in goes_on(alice, model, answer["id"])[1:-1]]
    assert told == ([] if reason == "content_filter" else ["Half"])


EMPTY = {
    "nothing": ([[STOP, DONE]], "without any text"),
    "spaces": ([["\n ", STOP, DONE]], "without any text"),
    "only reasoning": ([[chunk({"reasoning": "hm"}), chunk(finish="length"), DONE]], "output limit"),
    "filtered": ([[chunk(finish="content_filter"), DONE]], "content filter"),
    "only a call": ([calling(("add", {"a": 1})), [STOP, DONE]], "without any text"),
}


@pytest.mark.parametrize(("replies", "cause"), EMPTY.values(), ids=EMPTY)
def test_an_answer_without_text_is_an_error(ask, alice, model, replies, cause):
    answer, _ = ask(*replies)
    assert cause in answer["error"]["message"]
    goes_on(alice, model, answer["id"])


def test_awkward_text_is_the_same_on_each_database(alice_on_each_database, model):
    client = alice_on_each_database
    prompt = model.script(["ok \ud83c", 0.05, "\udf89", " x\0y ", "\udf89", " \ud83c", STOP, DONE])
    assert client.answer(client.create(prompt))["text"] == "ok 🎉 x\ufffdy \ufffd \ufffd"


def test_usage_is_summed_over_the_steps(ask):
    first = [{"choices": []}, call("add", {"a": 1}), CALLS, usage(10, 2), DONE]
    answer, requests = ask(first, ["Two.", STOP, 0.05, usage(20, 3), DONE])
    assert answer["usage"] == {"inputTokens": 30, "outputTokens": 5}
    assert requests[0].body["stream_options"] == {"include_usage": True}


def test_usage_is_estimated_after_an_error(ask):
    answer, _ = ask(["x" * 300, {"error": {"message": "no"}}])
    assert (answer["usage"]["outputTokens"], answer["usage"]["estimated"]) == (100, True)
    assert answer["usage"]["inputTokens"] > 100  # the tools' schemas count


def test_usage_is_estimated_after_a_stop_even_if_some_was_reported(alice, model):
    session = alice.create(model.script([usage(7, 1), "x" * 300, SILENCE]))
    wait_for(lambda: alice.snapshot(session)["text"])
    alice.cancel(session)
    assert alice.answer(session)["usage"] == {"inputTokens": 7, "outputTokens": 100, "estimated": True}


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_under_its_own_name(ask, alice, model, field):
    answer, requests = ask([chunk({field: "I should add."}), *calling(("add", {"a": 1}))], FINE)
    assert [part["type"] for part in answer["parts"]] == ["reasoning", "tool", "text"]
    assert answer["text"] == "Fine."
    sent = requests[1].body["messages"][1]
    assert (sent.keys(), sent[field]) == ({"role", "content", "tool_calls", field}, "I should add.")
    assert goes_on(alice, model, answer["id"])[1] == sent


def test_a_server_that_demands_reasoning_gets_the_field_in_every_message(ask):
    demand = "The `reasoning_content` in the thinking mode must be passed back to the API."
    refusal = [Status(400, {"error": {"message": demand}})]
    answer, requests = ask(calling(("add", {"a": 1})), refusal, FINE, model="picky")
    assert (answer["text"], requests[2].body["messages"][1]["reasoning_content"]) == ("Fine.", "")


def test_a_server_that_refuses_stream_options_is_asked_without(ask):
    answer, requests = ask([Status(422, {"detail": [{"loc": ["stream_options"]}]})], FINE, model="picky")
    assert answer["text"] == "Fine."
    assert ["stream_options" in request.body for request in requests] == [True, False]


def test_a_call_without_index_or_id_runs_once_and_its_extra_goes_back(ask, alice):
    extra = {"google": {"thought_signature": "c2lnbmVk"}}
    pieces = [
        {"function": {"name": "add", "arguments": '{"a"'}, "extra_content": extra},
        {"function": {"arguments": ": 4}"}},
    ]
    answer, requests = ask([*(chunk({"tool_calls": [each]}) for each in pieces), STOP, DONE], FINE)
    assert results(answer) == [("ok", "5")]
    assert requests[1].body["messages"][1]["tool_calls"][0]["extra_content"] == extra
    assert "c2lnbmVk" not in str([answer, alice.finish(answer["id"])])


def test_a_call_id_used_in_two_rounds_gives_two_calls(ask, alice, model):
    rounds = [[call("add", {"a": n}, "lookup:0"), CALLS, DONE] for n in (1, 2)]
    answer, _ = ask(*rounds, FINE)
    assert results(answer) == [("ok", "2"), ("ok", "3")]
    sent = [each["tool_call_id"] for each in goes_on(alice, model, answer["id"]) if each["role"] == "tool"]
    assert sent[0] == "lookup:0" != sent[1]


def test_each_model_has_its_own_settings_and_key(ask):
    (first,), (other,) = ask(FINE)[1], ask(FINE, model="other")[1]
    assert (first.path, first.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (first.body["model"], first.body["tools"][0]["function"]["name"]) == ("scripted", "add")
    assert "Authorization" not in other.headers
    assert other.headers["X-Title"] == "Shop"
    assert other.body.pop("messages")[0] == {"role": "system", "content": "Be brief."}
    assert other.body == {"model": "vendor/other-2", "stream": True, "temperature": 0.2}
