"""One generator that acts as its prompt says. Files in the working folder are its gates and traces."""

import asyncio
import contextlib
from pathlib import Path

from django.contrib.auth import get_user_model

from sessions_app import api


async def answer(context):
    match context.prompt.split()[0]:
        case "quick":
            user = await get_user_model().objects.aget(pk=context.user_id)
            yield api.TextDelta(f"Hello, {user.username}.")
        case "gated":
            yield api.TextDelta("Looking. ")
            yield api.ToolStart("a", "look", {"for": "it"})
            yield api.ToolResult("a", "ok", "found")
            yield api.TextDelta("Half")
            try:
                while not Path(f"open-{context.session_id}").exists():
                    await asyncio.sleep(0.02)
            finally:
                Path(f"closed-{context.session_id}").touch()
            yield api.TextDelta(" and whole.")
        case "tireless":
            yield api.TextDelta("Here")
            while True:
                yield api.Working()
        case "deaf":
            yield api.TextDelta("Here")
            while not Path(f"open-{context.session_id}").exists():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.02)
            try:
                yield api.TextDelta(" and too late")
            finally:
                Path(f"closed-{context.session_id}").touch()
