"""A question that names no call never reaches the wrong user."""

import asyncio
import sys
import uuid
from pathlib import Path

import pytest

from sessions_app.conf import McpServer
from sessions_app.tools import ToolContext, ToolError
from sessions_app.tools.mcp import McpTools


@pytest.fixture
async def asked():
    return asyncio.Queue()


@pytest.fixture
async def start(asked):
    source = McpTools(
        "old", McpServer(command=[sys.executable, str(Path(__file__).with_name("asking_mcp.py"))])
    )
    tools = {tool.name: tool for tool in await source.tools()}

    def start(name, user):
        async def ask(question, schema):
            asked.put_nowait((user, question, answer := asyncio.Future()))
            return await answer

        tool, context = tools[f"old_{name}"], ToolContext(user, uuid.uuid4(), uuid.uuid4(), "call", ask=ask)
        return asyncio.create_task(tool.function(thing=user, **{tool.context_parameter: context}))

    yield start
    await source.close()


async def test_each_user_gets_their_own_question(start, asked):
    calls, answers = [], []
    for user in ("alice", "bob", "carol"):
        calls.append(start("paint", user))
        whose, question, answer = await asked.get()
        assert (whose, question) == (user, f"Which colour for {user}?")
        answers.append(answer)
    for answer, colour in zip(answers[::-1], ("red", "green", "blue"), strict=True):
        answer.set_result({"colour": colour})
    assert await asyncio.gather(*calls) == ["blue", "green", "red"]


async def test_a_doubtful_question_is_asked_of_nobody_and_the_next_try_works(start, asked):
    assert await asyncio.gather(start("hold", "alice"), start("paint", "bob")) == ["cancel", "cancel"]
    assert asked.empty()
    again = start("paint", "bob")
    (await asked.get())[2].set_result({"colour": "red"})
    assert await again == "red"


async def test_one_user_gets_only_a_share_of_the_connections(start, asked):
    calls = []
    for _ in range(5):
        calls.append(start("paint", "alice"))
        await asked.get()
    with pytest.raises(ToolError, match="too many calls"):
        await start("paint", "alice")
    calls.append(start("paint", "bob"))
    whose, _, answer = await asked.get()
    for call in calls:
        call.cancel()
    await asyncio.wait([*calls, answer])
    assert (whose, answer.cancelled()) == ("bob", True)
