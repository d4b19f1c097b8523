"""A question that names no call never reaches the wrong user, and no server's process is left behind."""

import asyncio
import os
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from sessions_app.conf import McpServer
from sessions_app.tools import ToolContext, ToolError
from sessions_app.tools.mcp import McpTools, connection

SERVER = str(Path(__file__).with_name("asking_mcp.py"))


def children_with(argument):
    found = psutil.process_iter(["ppid", "cmdline"], ad_value=())
    return [each for each in found if each.info["ppid"] == os.getpid() and argument in each.info["cmdline"]]


@pytest.fixture
async def asked():
    return asyncio.Queue()


@pytest.fixture
async def source():
    source = McpTools("old", McpServer(command=[sys.executable, SERVER]))
    yield source
    await source.close()


@pytest.fixture
async def start(source, asked):
    tools = {tool.name: tool for tool in await source.tools()}

    def start(name, user):
        async def ask(question, schema):
            asked.put_nowait((user, question, answer := asyncio.Future()))
            return await answer

        tool, context = tools[f"old_{name}"], ToolContext(user, uuid.uuid4(), uuid.uuid4(), "call", ask=ask)
        return asyncio.create_task(tool.function(thing=user, **{tool.context_parameter: context}))

    return start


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


@pytest.mark.parametrize("turns_of_the_loop", range(8))
async def test_closing_ends_a_process_whose_connection_is_already_closing(
    source, start, asked, turns_of_the_loop
):
    for _ in range(2):  # the second call has a connection of its own, which closes after it
        call = start("paint", "alice")
        (await asked.get())[2].set_result({"colour": "red"})
        processes = children_with(SERVER)
        await call
    for _ in range(turns_of_the_loop):
        await asyncio.sleep(0)
    try:
        await asyncio.wait_for(source.close(), 20)
        assert [each.is_running() for each in processes] == [False, False]
    finally:
        for each in filter(psutil.Process.is_running, processes):
            each.kill()


@pytest.mark.parametrize(("seconds", "timed_out"), [(0.3, True), (600, False)])
async def test_a_server_that_never_answers_is_ended_by_the_timeout_or_by_closing(
    monkeypatch, caplog, seconds, timed_out
):
    monkeypatch.setattr(connection, "ANSWER_SECONDS", seconds)
    silent = "import sys; sys.stdin.read()"
    source = McpTools("silent", McpServer(command=[sys.executable, "-c", silent]))
    listing = asyncio.create_task(source.tools())
    if not timed_out:
        while not children_with(silent):
            await asyncio.sleep(0.01)
        await source.close()
    assert (await listing, children_with(silent)) == ([], [])
    assert ("not available (TimeoutError)" in caplog.text) == timed_out
