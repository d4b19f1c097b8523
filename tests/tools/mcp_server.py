"""A real MCP server: on stdio, or over HTTP if it is given a port."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Image, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop", instructions="Count before you sell.")


@server.tool(name="stock.count")
def count(sku: str) -> str:
    """Count what is in stock."""
    return f"3 of {sku}"


@server.tool()
def refuse() -> str:
    raise ToolError("The shop is closed.")


@server.tool()
def photo() -> Image:
    return Image(data=b"pixels", format="png")


@server.tool()
def about(context: Context) -> dict:
    return {"pid": os.getpid(), "variables": list(os.environ), "headers": dict(context.headers or {})}


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def wait(path: str) -> str:
    Path(path).write_text("x")
    try:
        await asyncio.sleep(60)
    finally:
        Path(path).with_suffix(".stopped").touch()
    return "waited"


class Paint(BaseModel):
    colour: str


def which_colour(thing: str) -> Elicit[Paint]:
    return Elicit(f"Which colour for {thing}?", Paint)


@server.tool()
def paint(thing: str, chosen: Annotated[Paint, Resolve(which_colour)]) -> str:
    return f"{chosen.colour} {thing}"


@server.tool()
def total(numbers: list[int]) -> int:
    return sum(numbers)


@server.tool()
async def restock(context: Context) -> str:
    await context.report_progress(1, 4)
    await asyncio.sleep(0.4)
    await context.report_progress(2, 4, "Counting shelves")
    await asyncio.sleep(0.4)
    return "restocked"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
