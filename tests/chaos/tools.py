"""Tools that record each run in the data folder before they do anything else."""

import asyncio
import json
import secrets
import time
from pathlib import Path

from sessions_app.tools import tool

RECORD = "runs.jsonl"
SECONDS = 0.2


def record(key):
    """Return an output that no other run has."""
    run = {"key": key, "output": secrets.token_hex(4)}
    with Path(RECORD).open("a") as file:
        file.write(json.dumps(run) + "\n")
    return run["output"]


@tool()
def pay(key: str) -> str:
    """Must never run twice."""
    output = record(key)
    time.sleep(SECONDS)
    return output


@tool(idempotent=True)
async def look_up(key: str) -> str:
    """May run again after a takeover, unless it has its result."""
    return await asyncio.sleep(SECONDS, record(key))


@tool(approval=True)
async def refund(key: str) -> str:
    """Must never run twice, or without approval."""
    return await asyncio.sleep(SECONDS, record(key))
