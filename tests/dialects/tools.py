"""The tools that the scripted model calls in these tests."""

import asyncio
from pathlib import Path

from sessions_app.tools import tool


@tool(guests=True)
async def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


@tool(approval=True, guests=True)
async def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded {order}."


@tool
async def linger(mark: str) -> str:
    """Create a file, and run until stopped."""
    Path(mark).touch()
    await asyncio.Event().wait()
