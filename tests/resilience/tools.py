"""Tools that record each run in the data folder, and hold until a file there releases them."""

import asyncio
import contextlib
from pathlib import Path

from sessions_app.tools import tool


async def _run(name):
    with Path("runs").open("a") as runs:
        runs.write(f"{name}\n")
    while name != "quick" and not Path("release").exists():
        await asyncio.sleep(0.02)
    return f"{name} ran"


@tool()
async def quick() -> str:
    """Finish at once."""
    return await _run("quick")


@tool()
async def pay() -> str:
    """Must never run twice."""
    return await _run("pay")


@tool(idempotent=True)
async def look_up() -> str:
    """Harmless to repeat."""
    return await _run("look_up")


@tool(approval=True)
async def refund() -> str:
    """Needs approval."""
    return await _run("refund")


@tool()
async def stubborn() -> str:
    """Ignores a cancel."""
    with contextlib.suppress(asyncio.CancelledError):
        await _run("stubborn")
    return await asyncio.sleep(600, "never")
