"""A worker for tests. It needs no server, sees the test's transaction, and stops when no work is left."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from asgiref.sync import AsyncToSync, async_to_sync
from django.db import connections
from django.db.models import Q

from ..models import Session
from ..store import db
from . import receivers, worker
from .worker import Worker

SECONDS = 30
CHECK_SECONDS = 0.005
QUIET_SECONDS = 0.25  # a stream that is silent for this long, with no work left, waits for a person


def run_sessions(seconds: float = SECONDS) -> None:
    """Run each stored session until it has ended or waits for a person."""
    _with_worker(lambda running: _until_idle(running, seconds))


def collect(pieces: AsyncGenerator[bytes]) -> list[bytes]:
    """Run the stored sessions, and return all that a response's body has to say by then."""

    async def read(running: Worker) -> list[bytes]:
        await _until_idle(running, SECONDS)
        collected = []
        async with contextlib.aclosing(pieces):
            with contextlib.suppress(TimeoutError, StopAsyncIteration):
                while True:
                    collected.append(await _unless_silent(anext(pieces)))
        return collected

    return _with_worker(read)


async def _unless_silent(piece: Awaitable[bytes]) -> bytes:
    coming = asyncio.ensure_future(piece)
    for _ in range(round(QUIET_SECONDS / CHECK_SECONDS)):
        if (await asyncio.wait([coming], timeout=CHECK_SECONDS))[0]:
            return coming.result()
        await db.read(int)  # behind the body's own queries, so that a slow one is not taken for silence
    coming.cancel()
    await asyncio.wait([coming])
    raise TimeoutError


def _with_worker[Result](work: Callable[[Worker], Awaitable[Result]]) -> Result:
    """On a new thread in an empty context: nothing of the test reaches a hook, except its connections."""
    databases = connections.all()

    async def on_loop() -> Result:
        with db.all_on(AsyncToSync.executors.current), worker.temporary() as running:
            try:
                return await work(running)
            finally:
                await running.shut_down(0)

    def on_thread() -> Result:
        for database in databases:
            connections[database.alias] = database
        return async_to_sync(on_loop, force_new_loop=True)()

    with contextlib.ExitStack() as lending:
        for database in databases:
            _lend(database, lending)
        thread = lending.enter_context(ThreadPoolExecutor(1, "unbroken-test"))
        return thread.submit(contextvars.Context().run, on_thread).result()


def _lend(database: Any, lending: contextlib.ExitStack) -> None:
    database.inc_thread_sharing()
    lending.callback(database.dec_thread_sharing)
    # Code that tidies its connections would end the transaction around the test.
    lending.enter_context(mock.patch.object(database, "close"))


async def _until_idle(running: Worker, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            while await db.read(_work_is_left) or len(running.attempts) or receivers.unfinished:
                running.hints.tell("work")
                await asyncio.sleep(CHECK_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"The sessions did not end within {seconds:g} s.") from None


def _work_is_left() -> bool:
    return Session.objects.filter(Q(free=True) | Q(worker__isnull=False)).exists()
