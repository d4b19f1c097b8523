"""A model whose reply follows from the prompt, but whose every try at a step has words of its own."""

import asyncio
import contextlib
import json
import secrets
from typing import NamedTuple

from aiohttp import web

from tests.support.model_server import CALLS, DONE, STOP, call, chunk, history_fault


class Plan(NamedTuple):
    """What the model will do. Its JSON is the prompt."""

    number: int
    words: int  # in each step
    pause: float  # after each word
    rounds: list[list[str]]  # the tools that each step but the last calls

    def text(self, step, attempt):
        return [f"{self.number}/{step}/{attempt}/{word} " for word in range(self.words)]


async def _complete(request):
    messages = (await request.json())["messages"]
    if fault := history_fault(messages):
        return web.json_response({"error": {"message": fault}}, status=400)
    asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
    plan = Plan(*json.loads(messages[asked]["content"]))
    step = sum(message["role"] == "assistant" for message in messages[asked:])
    tools = plan.rounds[step] if step < len(plan.rounds) else []
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

    async def send(item):
        await reply.write(f"data: {json.dumps(item)}\n\n".encode())

    with contextlib.suppress(ConnectionError):
        await reply.prepare(request)
        for word in plan.text(step, secrets.token_hex(3)):
            await send(chunk({"content": word}))
            await asyncio.sleep(plan.pause)
        for index, name in enumerate(tools):
            # The same key in every try, so that a step that is wrongly run again shows as a second run.
            await send(call(name, {"key": f"{plan.number}/{step}/{name}"}, f"c{step}-{index}", index))
        await send(CALLS if tools else STOP)
        await reply.write(DONE)
    return reply


@contextlib.asynccontextmanager
async def serving():
    """Yield the model's base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
