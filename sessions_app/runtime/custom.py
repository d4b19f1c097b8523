"""An answer from the host project's own generator, which is trusted with none of the log's invariants."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from channels.db import aclose_old_connections
from django.utils.module_loading import import_string

from ..conf import Model, config
from ..protocol.events import Done, Error, Usage
from ..protocol.text import byte_length, estimate_tokens
from ..protocol.transcript import Turn
from ..store import db
from ..store.history import history
from ..store.writer import Log
from .lease import Lease
from .recorder import BadProducer, Recorder
from .tasks import spawn
from .timing import IdleTimer

logger = logging.getLogger(__name__)

GRACE_SECONDS = 2  # for a cancelled generator to close its requests


@dataclass(frozen=True)
class ProducerContext:
    """What a generator is called with."""

    prompt: str
    history: list[Turn]  # the earlier turns of the session's branch, oldest first
    user_id: Any  # None for a guest
    session_id: UUID
    conversation_id: UUID
    model: Model  # its entry of `MODELS`


class CustomLoop:
    last_note = None

    def __init__(self, log: Log, lease: Lease, on_stall: Callable[[], None]) -> None:
        self._log = log
        self._lease = lease
        self._on_stall = on_stall
        self._recorder: Recorder | None = None
        self._sent_bytes = 0
        self._stopped = False

    @property
    def usage(self) -> Usage | None:
        """What the generator reported, or else an estimate."""
        if not self._recorder:
            return None
        said = estimate_tokens(self._log.text_bytes)
        return self._recorder.usage or Usage(estimate_tokens(self._sent_bytes), said, estimated=True)

    async def run(self, model: Model, taken_over: bool) -> Done | Error:
        session = self._log.session
        turns = await db.read_patiently(history, session) if session.parent_id else []
        texts = [text for turn in turns for text in (turn.prompt, *(step.text for step in turn.steps))]
        self._sent_bytes = sum(map(byte_length, [session.prompt, *texts]))
        context = ProducerContext(
            session.prompt, turns, session.owner_id, session.id, session.conversation_id, model
        )
        await self._lease.until_fresh()
        # The generator's queries run outside any request, so nothing else renews their connection.
        spawn(aclose_old_connections(), "renew a connection")
        self._recorder = Recorder(self._log, self._lease)
        stall = IdleTimer(config().stall_seconds, self._on_stall)
        # In a task of its own, so that the answer can end though the generator does not.
        reading = spawn(self._read(context, self._recorder, stall), f"generator of {session.id}")
        try:
            await asyncio.wait([reading])
        finally:
            stall.cancel()
            await self._stop(reading)
        if fault := reading.result():
            raise fault
        return await self._recorder.ending()

    async def _read(self, context: ProducerContext, recorder: Recorder, stall: IdleTimer) -> Exception | None:
        try:
            # In a thread, because an agent's library can take seconds to import.
            events = (await asyncio.to_thread(import_string, context.model.producer))(context)
            if not inspect.isasyncgen(events):
                raise BadProducer(f"is not an async generator: it returned a {type(events).__name__}")
            async with contextlib.aclosing(events):
                async for event in events:
                    if self._stopped:
                        break
                    if await recorder.record(event):
                        stall.touch()
                    await asyncio.sleep(0)  # it may never await, and Stop must get its turn
        except Exception as error:
            return error
        except BaseException as error:  # a SystemExit that left this task would stop the server
            return BadProducer(f"raised {type(error).__name__}")
        return None

    async def _stop(self, reading: asyncio.Task[Exception | None]) -> None:
        self._stopped = True
        if reading.cancel():
            await asyncio.wait([reading], timeout=GRACE_SECONDS)
        if not reading.done():
            logger.warning("session=%s Its generator ignored the cancel.", self._log.session.id)
