"""Calling the host project's receivers of `session_ended`, where they cannot hold up an answer."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from channels.db import database_sync_to_async

from ..models import Session
from ..signals import session_ended
from ..store import db
from ..store.log import snapshot
from .tasks import spawn

unfinished: set[asyncio.Task[None]] = set()  # for a drain to wait on


@cache
def _threads() -> ThreadPoolExecutor:
    # An async receiver runs on the loop, but its queries come back to the thread that waits for it.
    return ThreadPoolExecutor(3, "unbroken-signal", db.own_connection)


def announce(session: Session) -> None:
    if session_ended.has_listeners(Session):
        send = database_sync_to_async(_send, thread_sensitive=False, executor=db.stand_in() or _threads())
        after_ending(send(session), "session_ended")


def after_ending(work: Coroutine[Any, Any, None], name: str) -> None:
    unfinished.add(task := spawn(work, name))
    task.add_done_callback(unfinished.discard)


def _send(session: Session) -> None:
    session_ended.send_robust(Session, snapshot=snapshot(session), user_id=session.owner_id)
