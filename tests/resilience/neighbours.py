"""An assistant that acts as its prompt says. Files in the data folder are its gates and traces."""

import asyncio
import os
import signal
import threading
import time
from pathlib import Path

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group

from sessions_app import api

six_at_once = threading.Barrier(6)


def until(name):
    while not Path(name).exists():
        time.sleep(0.02)


@api.tool
def hang(context: api.ToolContext) -> str:
    Path(f"hanging-{context.call_id}").touch()
    until("never")


class Acting(api.Assistant):
    async def answer(self, run):
        match run.prompt.split():
            case ["poison"]:
                await run.step("wait", until, "poison", idempotent=True)
                os.kill(os.getpid(), signal.SIGKILL)
            case ["wait", name]:
                await run.step("wait", until, name, idempotent=True)
            case ["hang"]:
                await asyncio.gather(*(run.call(hang) for _ in range(16)))
            case ["meet"]:
                await sync_to_async(six_at_once.wait)(30)
        await run.say(await run.step("shout", str.upper, run.prompt))

    def finished(self, run, snapshot):
        if run.prompt.startswith("save"):
            Path(f"reading-{run.session_id}").touch()
            Group.objects.count()
            until("write")
            Group.objects.create(name=f"{run.session_id} {os.getpid()}")
            Path(f"written-{run.session_id}").touch()
            until("commit")
