import asyncio

from django.core.files.base import ContentFile

from sessions_app import api
from sessions_app.tools import ToolContext, tool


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


@tool()
def find_order(customer: str, template: str = "order.html") -> api.ToolOutput:
    """Find an order, with all that a tool can give."""
    return api.ToolOutput(
        "Order 7 has shipped.",
        sources=[
            api.Source(
                "Shipping times", "https://www.example.com/shipping", "Parcels leave within two days."
            ),
            api.Source("Returns <b>policy</b>", "/kb/2/"),
        ],
        card=api.Card(template, {"number": 7, "customer": customer}),
        files=[ContentFile(b"sku,count\n1,2\n", name="订单 7.csv")],
    )


@tool()
async def crawl(context: ToolContext) -> str:
    """Tell of progress, and never return."""
    context.progress("Page <3> of 9")
    await asyncio.Event().wait()
