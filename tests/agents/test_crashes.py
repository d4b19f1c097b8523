"""An agent that loses its worker at each commit in turn, just before it or just after."""

import asyncio
from collections import Counter

import pydantic_ai as ai
import pytest
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from sessions_app import api
from sessions_app.models import Session
from tests.runs.support import parts, run_to_the_end

ROUNDS = [["plain", "approved", "asking", "wrong"], ["plain"]]


@pytest.mark.slow
def test_nothing_runs_or_is_said_twice(install, user, crash):
    effects = Counter()

    async def play(messages, info):
        replies = [each for each in messages if isinstance(each, ai.ModelResponse) and each.tool_calls]
        for word in ("This ", "is ", f"round {len(replies)}. "):
            yield word
            await asyncio.sleep(0.005)
        for index, name in enumerate(ROUNDS[len(replies)] if len(replies) < len(ROUNDS) else []):
            arguments = "{}" if name == "wrong" else f'{{"label": "{name} {len(replies)}"}}'
            yield {index: DeltaToolCall(name, arguments)}

    def act(ctx: ai.RunContext, label: str) -> str:
        if ctx.tool_name == "asking" and not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        effects[ctx.run_id, label] += 1
        return label

    tools = [ai.Tool(act, name=name, requires_approval=name == "approved") for name in ROUNDS[0]]
    install(
        type("Shop", (api.Assistant,), {"agent": ai.Agent(FunctionModel(stream_function=play), tools=tools)})
    )
    fates = {}
    commits = crash(lambda session_id, number: fates.get((session_id, number)))
    run_to_the_end([unbroken := api.start("go", user=user)])
    assert sum(effects.values()) == 4

    sessions = []
    for number in range(1, commits[unbroken.id] + 1):
        for when in ("before", "after"):
            sessions.append(session := api.start("go", user=user))
            fates[session.id, number] = when
    run_to_the_end(sessions)

    assert Session.objects.filter(crashes=1).count() > len(sessions) / 8  # a busy worker commits less often
    assert set(effects.values()) == {1}
    for session in sessions:
        snapshot = session.snapshot()
        assert (snapshot["error"], snapshot["text"]) == (None, unbroken.snapshot()["text"])
        for card in parts(session, "tool"):
            assert card["status"] != "ok" or effects[str(session.id), card["output"]] == 1
