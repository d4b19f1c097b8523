"""Each receiver acts on the prompts that name it, and leaves a group as its trace."""

import asyncio
import time
from pathlib import Path

from django.contrib.auth.models import Group
from django.dispatch import receiver

from sessions_app import api
from sessions_app.models import Session


@receiver(api.session_ended)
def raising(snapshot, **_):
    if "raising" in snapshot["prompt"]:
        raise RuntimeError("a sync receiver's fault")


@receiver(api.session_ended)
async def raising_async(snapshot, **_):
    if "raising" in snapshot["prompt"]:
        raise RuntimeError("an async receiver's fault")


@receiver(api.session_ended)
def sync(snapshot, user_id, **_):
    while "slow sync" in snapshot["prompt"] and not Path(snapshot["id"]).exists():
        time.sleep(0.02)
    if "receivers" in snapshot["prompt"]:
        stored = Session.objects.get(id=snapshot["id"], owner=user_id)
        Group.objects.create(name=f"{stored.id} sync {stored.phase}")


@receiver(api.session_ended)
async def not_sync(snapshot, user_id, **_):
    while "slow async" in snapshot["prompt"] and not Path(snapshot["id"]).exists():
        await asyncio.sleep(0.02)
    if "receivers" in snapshot["prompt"]:
        stored = await Session.objects.aget(id=snapshot["id"], owner=user_id)
        await Group.objects.acreate(name=f"{stored.id} async {stored.phase}")
