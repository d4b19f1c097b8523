"""Tools that record each run in the data folder before they do anything else."""

import asyncio
import json
import secrets
import time
from pathlib import Path

from sessions_app.tools import ToolContext, tool

RECORD = "runs.jsonl"
SECONDS = 0.2


def _record(key, context):
    run = {"key": key, "session": str(context.session_id), "call": context.call_id}
    run["output"] = secrets.token_hex(4)
    with Path(RECORD).open("a") as record:
        record.write(json.dumps(run) + "\n")
    return run["output"]


@tool()
def pay(key: str, context: ToolContext) -> str:
    """Must never run twice."""
    output = _record(key, context)
    time.sleep(SECONDS)
    return output


@tool(idempotent=True)
async def look_up(key: str, context: ToolContext) -> str:
    """May run again after a takeover, unless it has its result."""
    return await asyncio.sleep(SECONDS, _record(key, context))


@tool(approval=True)
async def refund(key: str, context: ToolContext) -> str:
    """Must never run twice, or without approval."""
    return await asyncio.sleep(SECONDS, _record(key, context))
