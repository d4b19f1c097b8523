"""Calling the host project's receivers of `session_ended`, where they cannot hold up an answer."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async

from ..models import Session
from ..signals import session_ended
from ..store import db
from ..store.connection import Connections
from ..store.lanes import Lane, Share
from ..store.log import snapshot
from .tasks import spawn

unfinished: set[asyncio.Task[None]] = set()  # for a drain to wait on

# An async receiver runs on the loop, but its queries come back to the thread that waits for it.
_threads = Lane("signal", 3, fresh=True)
_connections = Connections()


def announce(session: Session) -> None:
    if session_ended.has_listeners(Session):
        stand_in = db.stand_in()
        work = partial(_send if stand_in else _send_connected, session)
        threads: Any = stand_in or _threads.executor((Share(session.owner_id, 2),))
        after_ending(sync_to_async(work, thread_sensitive=False, executor=threads)(), "session_ended")


def after_ending(work: Coroutine[Any, Any, None], name: str) -> None:
    unfinished.add(task := spawn(work, name))
    task.add_done_callback(unfinished.discard)


def _send_connected(session: Session) -> None:
    with _connections.lent():
        _send(session)


def _send(session: Session) -> None:
    session_ended.send_robust(Session, snapshot=snapshot(session), user_id=session.owner_id)
