"""Tools whose effects a test can see, as files in the site's folder."""

import asyncio
import datetime
import sys
import time
from pathlib import Path

from django.contrib.auth.models import User

from sessions_app.tools import ToolContext, ToolError, tool


def _mark(name):
    with Path(name).open("a") as file:
        file.write("x")


@tool(guests=True)
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@tool
async def echo(value=None):
    return value


@tool
def weekday(day: datetime.date) -> str:
    return day.strftime("%A")


@tool
def consume(value) -> str:
    value.clear()
    return "consumed"


@tool(guests=True)
def whoami(context: ToolContext) -> dict:
    return {"user": context.user, "session": context.session_id, "call": context.call_id}


@tool
def usernames():
    return User.objects.order_by("username").values_list("username", flat=True)


@tool
async def usernames_async():
    return usernames()


@tool
async def count_others(context: ToolContext) -> int:
    return await User.objects.exclude(pk=context.user.pk).acount()


def _raise(how):
    if how == "missing":
        User.objects.get(username="nobody")
    if how == "exit":
        sys.exit(1)
    raise {
        "told": ToolError("No such order."),
        "value": ValueError("The amount is negative."),
        "secret": ConnectionError("postgres://app:hunter2@db"),
        "cancel": asyncio.CancelledError(),
        "stop": StopIteration(),
    }[how]


@tool
def explode(how: str):
    _raise(how)


@tool
async def explode_async(how: str):
    _raise(how)


@tool
def repeat(text: str, times: int) -> str:
    return text * times


def _block(mark, until):
    _mark(mark)
    deadline = time.monotonic() + 60
    while not Path(until).exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return "released"


@tool
def block(mark: str, until: str = "never") -> str:
    return _block(mark, until)


@tool(timeout=0.2)
def block_briefly(mark: str, until: str = "never") -> str:
    return _block(mark, until)


async def _wait(mark, until):
    _mark(mark)
    try:
        while not Path(until).exists():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        _mark(f"{mark}.stopped")
        raise
    return "released"


@tool
async def wait(mark: str, until: str = "never") -> str:
    return await _wait(mark, until)


@tool(timeout=0.05)
async def wait_briefly(mark: str) -> str:
    return await _wait(mark, "never")


@tool(idempotent=True)
async def wait_again(mark: str, until: str) -> str:
    return await _wait(mark, until)


@tool(approval=True)
def refund(mark: str, amount: int = 1) -> str:
    """Refund an order."""
    _mark(mark)
    return "refunded"
