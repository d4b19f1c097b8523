"""Retries, stalls, and messages that say what to fix."""

import time
from email.utils import formatdate

import pytest

from sessions_app.conf import Model
from sessions_app.providers.failures import refusal
from tests.support.model_server import DONE, SILENCE, STOP, Status, chunk
from tests.support.waiting import wait_for

from .support import FINE, KEY, TOOLS, calling, goes_on, results, usage

AT_ONCE = {"Retry-After": "0"}


def error(status, message="", headers=None, **fields):
    return [Status(status, {"error": {"message": message, **fields}}, headers or {})]


PASSING = {
    **{str(status): error(status, headers=AT_ONCE) for status in (408, 429, 500, 502, 529)},
    "a dropped connection": [],
    "an end before any token": [chunk({"role": "assistant", "content": ""})],
    "an overload in a 200": [{"error": {"code": 503, "message": "Provider returned error"}}],
}


@pytest.mark.parametrize("reply", PASSING.values(), ids=PASSING)
def test_a_passing_failure_before_the_first_token_is_retried(ask, reply):
    answer, requests = ask(reply, ["Fine.", STOP, usage(5, 2), DONE])
    assert (answer["text"], len(requests)) == ("Fine.", 2)
    assert answer["usage"] == {"inputTokens": 5, "outputTokens": 2}


def test_a_later_step_is_retried_without_running_its_tools_again(ask):
    answer, _ = ask(["Adding. ", *calling(("add", {"a": 1}))], error(503, headers=AT_ONCE), FINE)
    assert (answer["text"], results(answer)) == ("Adding. Fine.", [("ok", "2")])


def test_reasoning_that_broke_off_gives_way_to_a_new_reply(ask):
    answer, _ = ask([chunk({"reasoning": "hm"}), {"error": {"code": 503, "message": "busy"}}], FINE)
    assert ([part["text"] for part in answer["parts"]], answer["recoveries"]) == (["Fine."], 1)


def test_a_reply_that_runs_into_the_contexts_end_goes_on_with_less_history(ask, alice, model):
    first, _ = ask(["x" * 3000, STOP, DONE], model="snug")
    cut = ["It is", chunk(finish="length"), usage(1530, 6), DONE]
    answer = alice.answer(alice.follow_up(first["id"], model.script(cut, ["It is whole.", STOP, DONE])))
    assert (answer["text"], answer["finishReason"], answer["omittedTurns"]) == ("It is whole.", "stop", 1)


def test_retries_end(ask):
    answer, requests = ask(error(429, "slow down", AT_ONCE))
    assert (answer["error"]["code"], len(requests), answer["usage"]) == ("rate_limited", 4, None)


def test_retry_after_is_waited_for(ask):
    began = time.monotonic()
    assert ask(error(429, headers={"Retry-After": "1.5"}), FINE)[0]["text"] == "Fine."
    assert time.monotonic() - began >= 1.5


def test_a_long_retry_after_is_told_instead(ask):
    answer, requests = ask(error(429, "Slow down.", {"Retry-After": "3600"}), FINE)
    assert (answer["error"]["message"].endswith("Try again in 3,600 s."), len(requests)) == (True, 1)


def test_forms_of_retry_after():
    def seconds(**headers):
        return refusal(
            Model(), 429, "", {name.replace("_", "-"): headers[name] for name in headers}
        ).retry_after

    assert 3000 < seconds(retry_after=formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert seconds(retry_after="9", retry_after_ms="250") == 0.25
    assert {seconds(retry_after=text) for text in ("soon", "-1", "nan", "")} == {None}


def test_stop_ends_the_wait_for_a_retry(alice, model, server):
    session = alice.create(model.script(error(429, headers={"Retry-After": "55"})))
    wait_for(lambda: f"session={session} rate_limited" in server.output)
    alice.cancel(session)
    wait_for(lambda: alice.snapshot(session)["phase"] == "cancelled")
    assert alice.answer(session)["usage"] is None


GEMINI_KEY = [Status(400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}])]
REFUSALS = {
    "key": (error(401, f"Incorrect API key: {KEY[:12]}***"), "model_auth", "API_KEY"),
    "Gemini's key": (GEMINI_KEY, "model_auth", "API_KEY"),
    "access": (error(403, f"{KEY} may not"), "model_forbidden", "[hidden] may not"),
    "name": (error(404, "model 'scripted' not found"), "model_not_found", "MODEL name"),
    "OpenRouter's name": (error(400, "x is not a valid model ID"), "model_not_found", "MODEL name"),
    "path": ([Status(404, "<html>Not Found</html>")], "model_not_found", "BASE_URL"),
    "a web page": ([Status(200, "<!doctype html>\n<p>Hi</p>")], "model_protocol", "BASE_URL"),
    "an error as a 200": (
        [Status(200, {"error": "Unexpected endpoint"})],
        "model_error",
        "Unexpected endpoint",
    ),
    "redirect": ([Status(307, "", {"Location": "/v2/chat/completions"})], "model_not_found", "final address"),
    "credit": (error(429, "Pay.", code="insufficient_quota"), "model_quota", "no credit"),
    "context": (error(400, "maximum context length is 8 tokens"), "context_length", "a shorter one"),
    "Azure's filter": (error(400, "Filtered.", code="content_filter"), "content_filter", "Filtered."),
    "parameter": (error(400, "Unsupported value: temperature"), "model_refused", "temperature"),
    "a quoted request": (error(400, "Bad: {'messages': [], 'stream_options': {}}"), "model_refused", "Bad"),
    "key in a stream": ([{"error": {"message": f"bad {KEY}"}}], "model_error", "bad [hidden]"),
    "key at the cut": (error(400, "x" * 485 + KEY), "model_refused", "[hidden]"),
}


@pytest.mark.parametrize(("reply", "code", "advice"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_says_what_to_fix_and_costs_nothing(ask, alice, model, server, reply, code, advice):
    answer, requests = ask(reply)
    assert (answer["error"]["code"], len(requests), answer["usage"]) == (code, 1, None)
    assert advice in answer["error"]["message"]
    assert KEY[:12] not in str(answer) + server.output
    goes_on(alice, model, answer["id"])


def test_every_kind_of_secret_is_hidden():
    model = Model(
        api_key="x",
        base_url="https://me:pass%2Fword@host/v1?key=in-the-query",
        headers={"api-key": "in/a/header"},
    )
    said = r"x, example, pass/word, in-the-query, in/a/header, in%2Fa%2Fheader, in\/a\/header"
    assert refusal(model, 400, said).message.endswith("[hidden], example" + ", [hidden]" * 5)


def test_a_wrong_address_says_what_to_fix(ask):
    answer, _ = ask(FINE, model="absent")
    assert (answer["error"]["code"], answer["usage"]) == ("model_unreachable", None)
    assert "Check BASE_URL" in answer["error"]["message"]


@pytest.fixture(scope="module")
def impatient(build_site, model):
    site = build_site(**model.settings, TOOLS=TOOLS, STALL_SECONDS=1.5, MAX_ANSWER_BYTES=10_000)
    yield site.serve().client()
    site.close()


def test_only_progress_holds_off_a_stall(impatient, model):
    def arguments(text, name=None):
        return chunk({"tool_calls": [{"index": 0, "function": {"name": name, "arguments": text}}]})

    idle = [b": keep-alive\n\n", chunk({"content": ""}), usage(5, 1), arguments(""), 0.1] * 600
    slow_call = [arguments('{"a": 1', "add"), *[0.1, arguments(" ")] * 20, arguments("}"), STOP]
    prompts = [
        model.script(["Half", *idle]),
        model.script([SILENCE]),
        model.script(slow_call, FINE),
        model.script(error(429, headers={"Retry-After": "2"}), FINE),
    ]
    answers = [impatient.answer(session) for session in [impatient.create(prompt) for prompt in prompts]]
    endings = [(answer["text"], (answer["error"] or {}).get("code")) for answer in answers]
    assert endings == [("Half", "stalled"), ("", "stalled"), ("Fine.", None), ("Fine.", None)]
    assert model.requests[prompts[0]][0].hung_up.wait(30)


def test_endless_arguments_meet_the_answers_limit(impatient, model):
    piece = chunk({"tool_calls": [{"index": 0, "function": {"name": "add", "arguments": "1" * 1000}}]})
    answer = impatient.answer(impatient.create(model.script([*[piece] * 20, SILENCE])))
    assert answer["error"]["code"] == "answer_too_long"


def test_a_stop_while_retrying_leaves_no_such_notice(alice, model):
    session = alice.create(model.script([Status(429, "Slow down.", {"Retry-After": "30"})]))
    assert alice.until(session, "data")[-1]["value"] == {"seconds": 30, "code": "rate_limited"}
    alice.cancel(session)
    assert alice.answer(session)["data"] == []
