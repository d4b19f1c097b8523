"""The demo model's tools. Their results are samples."""

import asyncio

from .decorator import tool


@tool(idempotent=True, guests=True)
async def get_weather(city: str) -> str:
    """Sample weather for a city."""
    await asyncio.sleep(0.5)
    return f"{city} 18°C, cloudy" if city.isascii() else f"{city} 18°C，多云"


@tool(approval=True, guests=True)
async def send_report(to: str) -> str:
    """Pretend to send a report."""
    return f"Sent to {to} (a sample: nothing left this server)."
