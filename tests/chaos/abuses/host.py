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


async def many_events(context):
    """As many as the prompt says, of two kinds in turn so that none are merged. Then it stays live."""
    for number in range(int(context.prompt)):
        yield (api.ReasoningDelta if number % 2 else api.TextDelta)("word ")
    await asyncio.Event().wait()
