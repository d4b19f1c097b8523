"""What becomes of each reply that an MCP server, or a gateway before it, may give."""

import asyncio
import re
import uuid
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.conf import McpServer
from sessions_app.tools import Tool, ToolContext, ToolError
from sessions_app.tools.mcp import McpTools
from sessions_app.tools.names import distinct, offered_names
from sessions_app.tools.outcome import failed
from tests.support.waiting import wait_for

from .scripted_mcp import ScriptedMcp


def text(said):
    return {"type": "text", "text": said}


CONTEXT = ToolContext(None, uuid.uuid4(), uuid.uuid4(), "call_1")
DONE = {"content": [text("Done.")]}


@pytest.fixture
def crm():
    with ScriptedMcp() as server:
        yield server
        server.gate.set()
        server.shutdown()


@pytest.fixture
async def source(crm):
    tools = McpTools("crm", McpServer(url=crm.url))
    yield tools
    await tools.close()


async def outcome(tool, **script):
    try:
        return "ok", await tool.function(**script, **{tool.context_parameter: CONTEXT})
    except ToolError as error:
        failure = failed(tool.name, error, uuid.uuid4())
        return failure.status, failure.output


@pytest.fixture
async def call(source):
    [tool] = await source.tools()
    return lambda **script: outcome(tool, **script)


async def test_a_call_that_may_have_run_is_interrupted_and_sent_once(call, crm):
    scripts = [
        *({"status": status} for status in (500, 502, 503, 504, 524, 408, 202)),
        {"status": 200, "body": "<h1>Maintenance</h1>"},
        {"status": 200, "body": '{"jsonrpc": "2.', "media_type": "application/json"},
        {"status": 200, "media_type": "text/event-stream"},
        {"error": {"code": -32001, "message": "Request timed out"}},
        {"result": {"content": 5}},
        {},
    ]
    assert [(await call(**script))[0] for script in scripts] == ["interrupted"] * len(scripts)
    assert len(crm.calls) == len(scripts)
    assert await call(result=DONE) == ("ok", "Done.")


async def test_a_refusal_is_an_error_that_names_its_cause(call):
    status, output = await call(status=403)
    assert (status, "refused the call (HTTP 403)" in output) == ("error", True)
    assert await call(error={"code": -32602, "message": "No such customer."}) == (
        "error",
        "No such customer.",
    )
    assert await call(result={"content": [text("Locked.")], "isError": True}) == ("error", "Locked.")


async def test_text_survives_a_huge_image_and_a_missed_schema(call):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * 400_000}
    assert await call(result={"content": [text("Saved."), image], "structuredContent": {"m": 1}}) == (
        "ok",
        'Saved.\n[An image (image/png, 1,200,000 bytes), which cannot be shown here.]\n{"m": 1}',
    )


async def test_structured_content_is_not_said_twice(call):
    for texts, structured in [
        (['{\n "n": 1}'], {"n": 1}),
        (["tea"], {"result": "tea"}),
        (["1", "tea"], {"result": [1, "tea"]}),
    ]:
        result = {"content": list(map(text, texts)), "structuredContent": structured}
        assert await call(result=result) == ("ok", "\n".join(texts))


async def test_a_429_harms_no_other_call(monkeypatch, source, crm):
    monkeypatch.setattr("sessions_app.tools.mcp.server.REFRESH_SECONDS", 0.02)
    [tool] = await source.tools()
    slow = asyncio.create_task(outcome(tool, hold=True, result=DONE))
    await asyncio.to_thread(wait_for, lambda: crm.calls)
    crm.throttling = True
    await asyncio.to_thread(wait_for, lambda: crm.refusals > 1)  # of the list of tools
    status, output = await outcome(tool, result=DONE)
    assert (status, output.endswith("too many requests. Try again in 7 s.")) == ("error", True)
    crm.gate.set()
    assert (await slow, source.down) == (("ok", "Done."), False)


@pytest.mark.parametrize("status", [400, 404])
async def test_a_forgotten_session_is_opened_again_beside_the_calls_on_it(call, crm, status):
    slow = asyncio.create_task(call(hold=True, result=DONE))
    await asyncio.to_thread(wait_for, lambda: crm.calls)
    crm.sessions.clear()
    crm.unknown_session_status = status
    assert await call(result=DONE) == ("ok", "Done.")
    crm.gate.set()
    assert (await slow, len(crm.calls)) == (("ok", "Done."), 2)


async def test_names_in_any_script_each_reach_their_own_tool(source, crm):
    crm.names = ["查询", "删除", "a.b", "a_b", "x" * 70 + "1", "x" * 70 + "2"]
    tools = await source.tools()
    assert len({tool.name for tool in tools}) == 6
    assert (tools[0].description, tools[3].name) == ("查询", "crm_a_b")
    for tool in tools:
        await outcome(tool, result=DONE)
    assert (crm.calls, source.instructions) == (crm.names, "Search before you delete.")


NAMES = st.text("a_.查删", min_size=1, max_size=3)


@given(st.dictionaries(NAMES, st.lists(NAMES, unique=True)), st.sets(st.text("a_", min_size=1, max_size=5)))
def test_no_two_tools_ever_share_a_name(servers, taken):
    blank = Tool("", "", {}, print, dict)

    def offered(order):
        lists = {
            server: [
                replace(blank, name=name, description=f"{server} {listed}")
                for listed, name in offered_names(server, order(servers[server])).items()
            ]
            for server in order(list(servers))
        }
        return distinct(lists, taken)

    tools = offered(list)
    assert len(tools) == sum(map(len, servers.values()))
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and name not in taken for name in tools)
    assert tools == offered(lambda names: names[::-1])
