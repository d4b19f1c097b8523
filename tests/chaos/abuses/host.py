"""The host project's middleware, tools and producers."""

import asyncio
import time

from asgiref.sync import sync_to_async
from django.contrib.auth.models import User

from sessions_app import api
from sessions_app.tools import tool


def pass_through(get_response):
    return lambda request: get_response(request)


@tool(guests=True)
def query(wait: float = 0) -> int:
    """Make a query, and keep its thread and connection for a while."""
    count = User.objects.count()
    time.sleep(wait)
    return count


@tool()
async def large() -> str:
    """Return as much as a tool may."""
    return "x" * 250_000


async def brief(context):
    yield api.TextDelta("Noted.")


async def blocking(context):
    await sync_to_async(time.sleep)(1)
    yield api.TextDelta("Done.")


class Wordy(api.Assistant):
    """Answers a number with that many events and stays live, and all else as usual."""

    models = ["wild", "steady"]
    tools = [query]

    async def answer(self, run):
        if not run.prompt.isdigit():
            return await run.generate()
        return await run.step("talk", self._talk, run)

    async def _talk(self, run):
        for number in range(int(run.prompt) // 2):
            await run.say("word ")
            await run.emit(api.Data("progress", "only", number))  # so that no two words are merged
        await asyncio.Event().wait()
