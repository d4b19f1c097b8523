"""An assistant that acts as its prompt says. Files in the data folder are its gates and traces."""

import asyncio
import contextlib
import os
import signal
import threading
import time
from pathlib import Path

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.dispatch import receiver

from sessions_app import api
from sessions_app.signals import session_ended

six_at_once = threading.Barrier(6)


def until(name):
    while not Path(name).exists():
        time.sleep(0.02)


@api.tool(guests=True)
def hang(context: api.ToolContext) -> str:
    Path(f"hanging-{context.call_id}").touch()
    until("never")


@receiver(session_ended)
def announce(snapshot, **_):
    if snapshot["prompt"] == "announce":
        Group.objects.count()
        Path(f"ended-{snapshot['id']}").touch()


def think():
    until("poison")
    time.sleep(1)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Acting(api.Assistant):
    async def answer(self, run):
        match run.prompt.split():
            case ["poison"]:
                await run.step("wait", until, "poison", idempotent=True)
                die()
            case ["creep"]:  # it gets further before each crash
                await run.step("wait", until, "poison", idempotent=True)
                for _ in range(3):
                    await run.step("go on", int)
                    with contextlib.suppress(api.Interrupted):
                        await run.step("die", die)
            case ["dawdle"]:
                await run.step("think", think, idempotent=True)
            case ["generate", *_]:
                await run.generate()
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
