import asyncio

from sessions_app.tools import tool


@tool()
def echo(text: str) -> str:
    """Say it back."""
    return text


@tool(approval=True)
def refund(order_id: int) -> str:
    """Refund an order."""
    return f"Refunded {order_id}."


@tool()
async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()
