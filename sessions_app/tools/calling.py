"""Running one call."""

import asyncio
import logging
from typing import Any, NamedTuple

from ..conf import config
from ..protocol.events import ToolStatus
from .definition import Tool, ToolContext

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    status: ToolStatus
    output: str


async def run_call(tool: Tool, arguments: Any, context: ToolContext) -> Outcome:
    """Every fault becomes an outcome. If cancelled, it returns only an outcome that it could still get."""
    try:
        async with asyncio.timeout(tool.timeout or config().tool_seconds):
            return Outcome("ok", str(await tool.function(**arguments)))
    except Exception as error:
        return Outcome("error", f"The tool failed: {type(error).__name__}")
