"""Three models whose replies follow from the prompt, and which differ when a reply was cut short.

Given its beginning, one continues from there, one repeats it and goes on, and one starts afresh with
words of its own. Only the last could be spliced wrongly; the others show any doubled or lost word.
"""

import asyncio
import contextlib
import json
import re
import secrets

from aiohttp import web

from tests.support.model_server import CALLS, DONE, STOP, call, chunk, history_fault

from .plan import AFRESH, CONTINUES, Plan


async def _complete(request):
    body = await request.json()
    if fault := history_fault(messages := body["messages"]):
        return web.json_response({"error": {"message": fault}}, status=400)
    asked = max(
        index for index, each in enumerate(messages) if each["role"] == "user" and Plan.of(each["content"])
    )
    plan, replies = (
        Plan.of(messages[asked]["content"]),
        [each for each in messages[asked:] if each["role"] == "assistant"],
    )
    step = len(
        set(re.findall(rf"\b{plan.number}/(\d+)/", json.dumps([each.get("tool_calls") for each in replies])))
    )
    words = plan.text(step, secrets.token_hex(3) if body["model"] == AFRESH else "same")
    if body["model"] == CONTINUES and messages[-1]["role"] == "assistant":
        begun = messages[-1]["content"].rpartition(">")[2]  # without what the run's own code said
        words = re.findall(r"\S*\s", "".join(words).removeprefix(begun))
    tools = plan.rounds[step] if step < len(plan.rounds) else []
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

    async def send(item):
        await reply.write(f"data: {json.dumps(head | item)}\n\n".encode())

    with contextlib.suppress(ConnectionError):
        await reply.prepare(request)
        for word in words:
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
