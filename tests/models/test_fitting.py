"""A conversation goes on whatever its length and its models, with no setting. In the test's own process."""

import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app import api
from sessions_app.models import Session
from sessions_app.store.history import history
from sessions_app.testing import run_sessions
from tests.runs.conftest import install, user  # noqa: F401
from tests.runs.support import ask, types
from tests.support.model_server import Status

from .strict import FORBIDDEN, PROVIDERS, Rules, StrictServer, no

pytestmark = pytest.mark.thorough

each_provider = pytest.mark.parametrize("rules", PROVIDERS.values(), ids=PROVIDERS)
STATED = replace(PROVIDERS["deepseek"], check=Rules.check)


@api.tool
def fetch(size: int) -> str:
    return "data " * (size // 5)


@api.tool(name="3d")
def solid(sides: list | None = None) -> None:
    pass


@api.tool
def third() -> None:
    pass


@api.tool
def fourth() -> None:
    pass


@pytest.fixture(scope="module")
def running():
    with StrictServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def strict(running):
    running.accepted.clear()
    running.refused.clear()
    return running


@pytest.fixture
def chat(install, user, strict):  # noqa: F811
    """Sets up models with these rules, and returns a function that sends the next message."""

    def chat(summarise=False, fields=None, **rules):
        attributes = {"models": list(rules), "tools": [fetch, solid, third, fourth], "summarise": summarise}
        desk = type("Desk", (api.Assistant,), {**attributes, "instructions": "Be kind."})
        install(desk, MODELS={name: strict.entry(each, **fields or {}) for name, each in rules.items()})

        def say(prompt, model=None):
            say.last = ask(user, prompt, model=model, conversation_id=say.last and say.last.conversation_id)
            return say.last.snapshot()

        say.last = None
        return say

    return chat


def prompts_in(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"]


SIZES = st.sampled_from([10, 900, 3000, 60_000])
PASTES = st.tuples(st.sampled_from(["word ", "12345", "字 "]), SIZES).map(
    lambda p: p[0] * (p[1] // 5) + "\nhm"
)
PROMPTS = (
    PASTES | SIZES.map("say {}".format) | SIZES.map("fetch {}".format) | st.sampled_from([FORBIDDEN, "balk"])
)
NAMES = st.sampled_from(list(PROVIDERS))


@pytest.mark.slow
@pytest.mark.parametrize("last", PROVIDERS)
@settings(max_examples=12)
@given(turns=st.lists(st.tuples(PROMPTS, st.none() | NAMES), min_size=2, max_size=7))
def test_the_last_message_of_any_conversation_is_answered(chat, strict, last, turns):
    say = chat(fields={"PARAMS": {"temperature": 0.5, "max_tokens": 200}}, **PROVIDERS)
    for prompt, model in turns:
        answer = say(prompt, model or last)
        can_fail = FORBIDDEN in str(turns) or len(prompt) > 1000
        assert answer["phase"] == "completed" or can_fail, answer["error"]
    strict.refused.clear()
    answer = say("fetch 20", last)
    assert (answer["error"], answer["text"].strip()) == (None, "Fine.")
    assert len(strict.refused) <= 20


@each_provider
def test_a_long_chat_is_trimmed_seldom_and_refused_hardly_ever(chat, strict, rules):
    say = chat(m=replace(rules, check=Rules.check))
    answers = [say(f"{letter}\nsay 1000") for letter in "abcdefghijklmnopqr"]
    assert {answer["phase"] for answer in answers} == {"completed"}
    cuts = [answer["omittedTurns"] for answer in answers]
    assert (cuts == sorted(cuts), 2 < len(set(cuts)) <= 7) == (True, True), cuts
    assert len({json.dumps(body) for body in strict.refused}) <= 2
    assert all(len(prompts_in(body)) >= 2 for body in strict.accepted[1:])


@each_provider
def test_a_huge_output_is_cut_to_fit_and_the_history_then_returns(chat, strict, rules):
    say = chat(m=replace(rules, check=Rules.check))
    say("first")
    assert say("fetch 60000")["text"].strip() == "Fine."
    assert 500 < len(strict.accepted[-1]["messages"][-1]["content"]) < 8000
    assert (say("next")["omittedTurns"], prompts_in(strict.accepted[-1])[0]) == (0, "first")


@each_provider
def test_a_message_that_can_never_fit_does_not_affect_the_next(chat, strict, rules):
    say = chat(m=replace(rules, check=Rules.check))
    say("first")
    refused = say("word " * 30_000)
    assert (refused["phase"], refused["usage"], refused["omittedTurns"]) == ("failed", None, 0)
    assert say("next")["text"] == "Fine."
    if rules is not PROVIDERS["gemma"]:  # whose failure cannot be told from an outage
        assert prompts_in(strict.accepted[-1]) == ["first", "next"]


def test_old_outputs_are_shortened_before_turns_are_left_out(chat, strict):
    say = chat(m=STATED)
    answers = [say("fetch 2500") for _ in range(3)]
    outputs = [len(each["content"]) for each in strict.accepted[-1]["messages"] if each["role"] == "tool"]
    assert (answers[-1]["omittedTurns"], outputs) == (0, [1000, 1000, 2500])


def test_a_limit_is_remembered_for_other_conversations_and_dense_text_is_measured(chat, strict):
    say = chat(m=STATED)
    for text in ("word " * 300, "7" * 350):
        strict.refused.clear()
        say.last = None
        assert {say(f"{text}\nhm")["text"] for _ in range(8)} == {"Fine."}
    assert (strict.refused, say.last.snapshot()["omittedTurns"] > 0) == ([], True)


def test_a_limit_that_one_users_dense_text_taught_cuts_nobody_elses_history(chat, strict, django_user_model):
    say = chat(m=replace(PROVIDERS["groq"], check=Rules.check))
    say("7" * 1500)
    assert say("7" * 600)["omittedTurns"] == 1
    bob = django_user_model.objects.create(username="bob")
    first = ask(bob, "word " * 1000)
    assert ask(bob, "next", conversation_id=first.conversation_id).snapshot()["omittedTurns"] == 0


def test_a_wrong_parameter_teaches_no_limit(chat, strict):
    rules = Rules(context=10**6)
    say = chat(m=rules)
    say("say 9000")
    rules.check = lambda body: no("Out of order.")
    assert say("hm")["error"]["code"] == "model_refused"
    rules.check = Rules.check
    assert (say("hm")["omittedTurns"], len(strict.refused)) == (0, 2)


def test_a_turn_that_was_refused_after_some_text_is_not_sent_again(chat, strict):
    say = chat(m=PROVIDERS["dashscope"])
    say("first")
    assert (say("balk")["finishReason"], say("next")["text"]) == ("content_filter", "Fine.")
    assert (prompts_in(strict.accepted[-1]), strict.refused) == (["first", "next"], [])


@pytest.mark.parametrize("status", [403, 451, 500])
def test_a_turn_that_a_firewall_blocks_does_not_block_later_ones(chat, status):
    say = chat(m=Rules(lambda body: FORBIDDEN in str(body) and no("Blocked.", status)))
    assert [say(prompt)["text"] for prompt in ("hi", FORBIDDEN, "hi", "hi")] == [
        "Fine.",
        "",
        "Fine.",
        "Fine.",
    ]


def test_a_paste_that_is_met_with_a_wait_of_a_day_does_not_block_later_messages(chat):
    say = chat(m=Rules(too_large=Status(429, "Slow down.", {"Retry-After": "86400"})))
    assert say("word " * 30_000)["error"]["message"].endswith("Try again in 86,400 s.")
    assert say("hi")["text"] == "Fine."


def test_dropped_turns_are_summarised_once_and_the_summary_is_stored(chat, strict):
    say = chat(summarise=True, m=STATED)
    answers = [say(f"topic-{letter}\nsay 1000") for letter in "abcdefghijklmn"]
    last, asked = answers[-1], [b for b in strict.accepted if b["messages"][0]["content"].startswith("Summ")]
    topics = ", ".join(f"topic-{letter}" for letter in "abcdefghijklmn"[: last["omittedTurns"]])
    assert last["summary"] == f"Told of {topics}."
    assert prompts_in(strict.accepted[-1])[0].endswith(last["summary"])
    assert 1 < len(asked) == len({answer["omittedTurns"] for answer in answers}) - 1
    assert types(say.last) == ["start", "history_trimmed", "text_delta", "done"]
    assert sum(answer["usage"]["outputTokens"] for answer in answers) == 5 * len(strict.accepted)


def test_a_message_taken_back_is_not_told(chat, strict, user):  # noqa: F811
    say = chat(m=STATED)
    first = api.start("first", user=user)
    api.start("oops", user=user, conversation_id=first.conversation_id, when_busy="queue").cancel()
    run_sessions()
    say.last = first
    say("next")
    assert prompts_in(strict.accepted[-1]) == ["first", "next"]


@pytest.mark.parametrize("rules", [STATED, Rules(context=10**9)], ids=["refused", "answered"])
def test_huge_prompts_are_not_read_to_answer_a_short_one(chat, rules):
    say = chat(m=rules)
    for _ in range(8):
        say("word " * 4000)
    Session.objects.update(prompt="x" * 4_500_000)
    tracemalloc.start()
    try:
        assert say("hi")["text"] == "Fine."
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25_000_000
    assert len(history(Session.objects.get(id=say.last.id))) <= 1
