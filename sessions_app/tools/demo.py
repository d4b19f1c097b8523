"""The demo model's tools. Their results are samples."""

import asyncio

from django.core.files.base import ContentFile

from ..protocol.sources import Source
from .decorator import tool
from .output import Card, ToolOutput
from .progress import progress


@tool(idempotent=True, guests=True)
async def get_weather(city: str) -> str:
    """Sample weather for a city."""
    await asyncio.sleep(0.5)
    return f"{city} 18°C, cloudy" if city.isascii() else f"{city} 18°C，多云"


@tool(approval=True, guests=True)
async def send_report(to: str) -> str:
    """Pretend to send a report."""
    return f"Sent to {to} (a sample: nothing left this server)."


@tool(idempotent=True, guests=True)
async def search_docs(query: str) -> ToolOutput:
    """Sample search results. Nothing is fetched."""
    progress("Searching…" if query.isascii() else "正在搜索…")
    await asyncio.sleep(0.8)
    standard = Source(
        "HTML Standard: Server-sent events", "https://html.spec.whatwg.org/multipage/server-sent-events.html"
    )
    django = Source(
        "The Django template language", "https://docs.djangoproject.com/en/stable/ref/templates/language/"
    )
    return ToolOutput("Two pages." if query.isascii() else "两个页面。", sources=[standard, django])


@tool(idempotent=True, guests=True)
async def get_forecast(city: str) -> ToolOutput:
    """A sample forecast for a city, as a card and a file."""
    await asyncio.sleep(0.5)
    names = ("Today", "Tomorrow", "The day after") if city.isascii() else ("今天", "明天", "后天")
    days = list(zip(names, ("☁️", "☂️", "☀️"), (18, 15, 21), strict=True))
    rows = [f"{name},{degrees}" for name, _, degrees in days]
    return ToolOutput(
        "; ".join(f"{name} {degrees}°C" for name, _, degrees in days),
        card=Card("sessions_app/demo_forecast.html", {"city": city, "days": days}),
        files=[
            ContentFile("\n".join(["\ufeffday,celsius", *rows, ""]), "forecast.csv")
        ],  # Excel needs the BOM
    )
