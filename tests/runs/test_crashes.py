"""Runs that lose their worker at each commit in turn, just before it or just after."""

import asyncio
import contextlib
import json
import random
from collections import Counter

import pytest
from django.contrib.auth.models import Group

from sessions_app import api
from sessions_app.models import Session
from sessions_app.protocol.events import TextDelta
from sessions_app.providers.base import Finish, ToolCall
from tests.runs.support import failure, run_to_the_end, types

pytestmark = pytest.mark.thorough

effects = Counter()  # by session and name


@api.tool(approval=lambda context, name, **_: name.startswith("approved"))
async def act(context: api.ToolContext, name: str) -> str:
    effects[context.session_id, name] += 1
    return name


class Steady:
    """A model that calls one tool, and always answers in the same words."""

    def __init__(self, model):
        pass

    async def stream(self, request):
        calls = [call for step in request.turns[-1].steps for call in step.calls]
        if not any(call.input.get("name") == "by the model" for call in calls):
            yield ToolCall("act", json.dumps({"name": "by the model"}))
        else:
            for word in ("The ", "model's ", "own ", "words. "):
                yield TextDelta(word)
                await asyncio.sleep(0.01)
        yield Finish("stop")

    async def close(self):
        pass


async def do(run, kind, name):
    def work():
        effects[run.session_id, name] += 1
        return name

    if kind == "say":
        return await run.say(f"{name}. ")
    if kind == "generate":
        return await run.generate()
    if kind == "ask":
        assert await run.ask(name) == name
        return None
    with contextlib.suppress(api.Interrupted):
        result = (
            run.call(act, name=name)
            if "call" in kind
            else run.step("work", work, idempotent=kind == "repeatable")
        )
        assert await result == name
    return None


class Planned(api.Assistant):
    """Its prompt is a list of stages, each of branches that run concurrently."""

    tools = [act]

    async def answer(self, run):
        async def branch(actions):
            for action in actions:
                await do(run, *action)

        for stage in json.loads(run.prompt):
            await asyncio.gather(*map(branch, stage))

    def finished(self, run, snapshot):
        Group.objects.create(name=f"{run.session_id} {Group.objects.count()}")


def plan(seed):
    chance, count = random.Random(seed), iter(range(100))

    def action(*kinds):
        return [kind := chance.choice(kinds), f"{kind} {next(count)}"]

    silent = ("step", "repeatable", "call", "approved call", "ask")
    stages = [[[action(*silent), action(*silent)] for _ in range(2)], [[action("say"), action("generate")]]]
    stages += [[[action(kind)]] for kind in (*silent, "say")]
    chance.shuffle(stages)
    return stages


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_nothing_runs_or_is_said_twice_wherever_the_worker_dies(install, user, crash, seed):
    install(Planned, MODELS={"steady": {"PROVIDER": f"{__name__}.Steady"}})
    prompt, fates = json.dumps(plan(seed)), {}
    commits = crash(lambda session_id, number: fates.get((session_id, number)))
    run_to_the_end([unbroken := api.start(prompt, user=user)])
    whole = unbroken.snapshot()
    assert whole["phase"] == "completed"

    sessions = []
    for number in range(1, commits[unbroken.id] + 1):
        for when in ("before", "after"):
            sessions.append(session := api.start(prompt, user=user))
            fates[session.id, number] = when
    run_to_the_end(sessions)

    assert Session.objects.filter(crashes=1).count() > len(sessions) / 2
    names = [name for session_id, name in effects if session_id == unbroken.id]
    for session in sessions:
        snapshot = session.snapshot()
        assert (snapshot["phase"], snapshot["text"]) == ("completed", whole["text"])
        assert len([part for part in snapshot["parts"] if part["type"] != "text"]) == len(
            [part for part in whole["parts"] if part["type"] != "text"]
        )
        for name in names:
            assert effects[session.id, name] in ((1, 2) if name.startswith("repeatable") else (0, 1)), name
        assert Group.objects.filter(name__startswith=str(session.id)).count() == 1


def test_an_answer_that_gets_further_between_crashes_is_not_given_up(install, user, crash):
    async def counting(run):
        for number in range(12):
            await run.say(f"{await run.step('next', int, number, idempotent=True)} ")

    install(counting)
    crash(lambda _, number: "after" if number % 4 == 0 else None)
    run_to_the_end([session := api.start("count", user=user)])
    assert session.snapshot()["text"] == "0 1 2 3 4 5 6 7 8 9 10 11 "
    assert Session.objects.get().crashes > 4


def test_a_lost_request_is_charged_as_an_estimate(install, user, crash):
    class Chat(api.Assistant):
        tools = [act]

    install(Chat, MODELS={"steady": {"PROVIDER": f"{__name__}.Steady", "INPUT_PRICE": 1e6}})
    run_to_the_end([unbroken := api.start("hello " * 100, user=user)])
    once = api.usage()
    struck = []

    def in_the_second_reply(session_id, number):
        if not struck and "text_delta" in types(session):
            struck.append(number)
            return "before"
        return None

    crash(in_the_second_reply)
    run_to_the_end([session := api.start("hello " * 100, user=user)])
    assert session.snapshot()["text"] == unbroken.snapshot()["text"]
    assert session.snapshot()["usage"]["inputTokens"] > once.input_tokens + 150
    assert api.usage().cost == api.usage().input_tokens


def test_an_interrupted_step_ends_the_answer_unless_it_is_caught(install, user, crash):
    async def paying(run):
        await run.step("pay", effects.update, [(run.session_id, "pay")])

    install(paying)
    crash(lambda _, number: "before" if number == 2 else None)
    run_to_the_end([session := api.start("pay", user=user)])
    assert (failure(session)[0], effects[session.id, "pay"]) == ("interrupted", 1)
