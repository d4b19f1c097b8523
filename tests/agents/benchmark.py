"""The CPU time of an agent in a worker, against the same agent in a process that stores nothing.

python -m tests.agents.benchmark
"""

import asyncio
import tempfile
import time

import psutil

from tests.support.model_server import CALLS, DONE, STOP, ModelServer, call
from tests.support.site import NO_LIMITS, Site

ANSWERS, TOKENS = 20, 500  # each answer has a tool call between two replies of that many tokens


def prompts(model, count):
    words = ["word "] * TOKENS
    replies = [*words, call("mark", {"mark": "marks"}), CALLS, DONE], [*words, STOP, DONE]
    return [model.script(*replies) for _ in range(count)]


def in_a_worker(site, model):
    server = site.serve()
    client, process = server.client(), psutil.Process(server.process.pid)
    for count in (2, ANSWERS):  # the first round warms up
        before = sum(process.cpu_times()[:2])
        for session in [client.create(prompt) for prompt in prompts(model, count)]:
            while (phase := client.snapshot(session)["phase"]) not in ("completed", "failed"):
                time.sleep(0.5)
            assert phase == "completed", server.output
    return sum(process.cpu_times()[:2]) - before


async def stream(agent, prompt):
    async with agent.run_stream_events(prompt) as events:
        async for _ in events:
            pass


async def bare(warming, measured):
    from .hosted import OwnModel

    for batch in (warming, measured):
        before = time.process_time()
        await asyncio.gather(*(stream(OwnModel.agent, prompt) for prompt in batch))
    print(time.process_time() - before)


def main():
    with ModelServer() as model, tempfile.TemporaryDirectory() as folder:
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused", "PYDANTIC_AI_NO_BANNER": "1"}
        assistants = {"own": "tests.agents.hosted.OwnModel"}
        site = Site(folder, env=env, ASSISTANTS=assistants, **model.settings, **NO_LIMITS).seed()
        try:
            ours = in_a_worker(site, model)
        finally:
            site.close()
        run = f"bare({prompts(model, 2)}, {prompts(model, ANSWERS)})"
        code = f"import uvloop; from tests.agents.benchmark import bare; uvloop.run({run})"
        alone = float(site.manage("shell", "-v", "0", "-c", code).stdout)
    for name, seconds in ("In a worker", ours), ("Storing nothing", alone):
        print(f"{name}: {seconds / (ANSWERS * 2 * TOKENS) * 1e6:.0f} µs of CPU a token")


if __name__ == "__main__":
    main()
