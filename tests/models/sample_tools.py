import asyncio

from sessions_app.tools import ToolContext, tool


@tool
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@tool(timeout=5)
async def whoami(context: ToolContext) -> dict:
    await asyncio.sleep(0)
    return {"name": context.user.username, "users": await type(context.user).objects.acount()}
