"""The CPU time of an answer with ten tool rounds: by the tool loop, and by a pydantic-ai agent."""

import asyncio
import contextlib
import time

import uvloop

from tests.support.seed import token_of

from . import targets, wire
from .table import print_table

ANSWERS, AT_ONCE, TOKENS = 100, 10, 50
PROMPT = f"{TOKENS} tokens at 0 after 10 rounds"
CLASSES = {"loop": "ToolLoop", "entry": "EntryAgent", "agent": "OwnAgent"}
ASSISTANTS = {name: f"tests.bench.assistants.{kind}" for name, kind in CLASSES.items()}


async def milliseconds_each(answer, cpu_seconds):
    async def some():
        for _ in range(ANSWERS // AT_ONCE):
            await answer()

    await answer()  # lazy imports are not the subject
    before = cpu_seconds()
    await asyncio.gather(*(some() for _ in range(AT_ONCE)))
    return round((cpu_seconds() - before) * 1000 / ANSWERS, 1)


def in_a_worker(target, assistant):
    async def answer():
        created = await wire.fetch(target, "POST", "/sessions", {"prompt": PROMPT, "assistant": assistant})
        stream = await wire.fetch(target, "GET", f"/sessions/{created.json()['id']}/stream")
        assert stream.whole(TOKENS)

    return uvloop.run(milliseconds_each(answer, target.cpu_seconds))


def storing_nothing():
    from .assistants import OwnAgent

    async def answer():
        async with OwnAgent.agent.run_stream_events(PROMPT) as events:
            async for _ in events:
                pass

    return uvloop.run(milliseconds_each(answer, time.process_time))


def report():
    with contextlib.ExitStack() as stack:
        model_url, _ = targets.paced_model(stack)
        env = {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused", "PYDANTIC_AI_NO_BANNER": "1"}
        with targets.on_server_core():
            settings = {"MODEL": "paced", "BASE_URL": model_url, "ASSISTANTS": ASSISTANTS}
            site, _ = targets.new_site(stack, "sqlite", env=env, **settings)
            server = site.serve()
        code = "from tests.bench.agents import storing_nothing; print(storing_nothing())"
        with targets.on_cores(targets.SERVER_CORE, targets.CLIENT_CORE):
            alone = site.manage("shell", "-v", "0", "-c", code).stdout.strip()
        headers = {"Authorization": f"Bearer {token_of('alice')}"}
        target = targets.Target(server.port, [server.process], server, headers)
        rows = [
            ("The tool loop", in_a_worker(target, "loop")),
            ("A pydantic-ai agent on an entry of `MODELS`", in_a_worker(target, "entry")),
            ("One with its own model", in_a_worker(target, "agent")),
            ("That agent alone, storing nothing", alone),
        ]
        print_table(["Ten tool rounds", "CPU an answer (ms)"], rows)
