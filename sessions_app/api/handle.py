"""Following, stopping and answering one session."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, cast
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.utils.asyncio import async_unsafe

from ..errors import BadRequest, NotFound
from ..models import Decision
from ..protocol.events import TERMINAL_TYPES, FinishReason, Record
from ..protocol.phases import LIVE_PHASES, Phase
from ..runtime import worker
from ..runtime.follow import Tails
from ..runtime.from_threads import hint
from ..store import access, decisions, log


class Snapshot(TypedDict):
    """What `GET /sessions/:id` answers."""

    id: str
    conversationId: str
    parentId: str | None
    prompt: str
    files: list[dict[str, Any]]
    model: str
    createdAt: str
    phase: str
    lastEventId: str
    settledEventId: str
    text: str
    parts: list[dict[str, Any]]
    finishReason: FinishReason | None
    usage: dict[str, int] | None
    error: dict[str, str] | None
    recoveries: int
    omittedTurns: int
    assistant: str | None
    summary: str | None
    resumptions: int
    answeredBy: str | None
    output: Any
    sources: list[dict[str, Any]]
    data: list[dict[str, Any]]
    outputFiles: list[dict[str, Any]]
    feedback: dict[str, str] | None
    stoppedBy: str | None
    takenBack: bool


@dataclass(frozen=True)
class SessionHandle:
    """A session, with the rights of the user for whom `start` or `get` returned it."""

    id: UUID
    conversation_id: UUID
    user_id: Any  # who sent it
    _caller: access.Caller = field(repr=False, compare=False)

    def snapshot(self) -> Snapshot:
        return cast(Snapshot, log.snapshot(access.session(self._caller, self.id)))

    def cancel(self) -> Phase:
        """Ask for a cancel, and return the phase. The `cancelled` event confirms it."""
        access.require_session(self._caller, self.id, "write")
        phase = decisions.cancel(self.id, self._caller.name)
        hint("work", self.id)
        return phase

    def decide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        record(decisions.verdict(self._caller, self.id, call_id, approved, reason))

    def answer(self, request_id: str, value: Any) -> None:
        """Answer an `input_request`."""
        record(decisions.reply(self._caller, self.id, request_id, value))

    def follow(self, after: int = 0, *, timeout: float | None = None) -> Generator[Record]:
        """Every event after the cursor, then live ones, up to the terminal event."""
        if (stored := self._without_waiting(after)) is not None:
            yield from stored
            return
        # The loop runs only between batches, so the caller may use the ORM on each event.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            batches = self._batches(after, timeout)
            try:
                while records := runner.run(_next(batches)):
                    yield from records
            finally:
                runner.run(batches.aclose())

    def result(self, *, timeout: float | None = None) -> Snapshot:
        """The snapshot, once the session has ended in any way."""
        if (snapshot := self.snapshot())["phase"] not in LIVE_PHASES:
            return snapshot
        for _ in self.follow(int(snapshot["lastEventId"]), timeout=timeout):
            pass
        return self.snapshot()

    async def asnapshot(self) -> Snapshot:
        return await sync_to_async(self.snapshot)()

    async def acancel(self) -> Phase:
        return await sync_to_async(self.cancel)()

    async def adecide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        await sync_to_async(self.decide)(call_id, approved=approved, reason=reason)

    async def aanswer(self, request_id: str, value: Any) -> None:
        await sync_to_async(self.answer)(request_id, value)

    async def afollow(self, after: int = 0, *, timeout: float | None = None) -> AsyncGenerator[Record]:
        if (stored := await sync_to_async(self._without_waiting)(after)) is not None:
            for each in stored:
                yield each
            return
        async with contextlib.aclosing(self._batches(after, timeout)) as batches:
            async for records in batches:
                for each in records:
                    yield each

    async def aresult(self, *, timeout: float | None = None) -> Snapshot:
        if (snapshot := await self.asnapshot())["phase"] not in LIVE_PHASES:
            return snapshot
        async for _ in self.afollow(int(snapshot["lastEventId"]), timeout=timeout):
            pass
        return await self.asnapshot()

    @async_unsafe("In async code, use afollow or aresult.")
    def _without_waiting(self, after: int) -> list[Record] | None:
        """Inside a transaction, the events of an ended log; outside one, None."""
        if not isinstance(after, int) or after < 0:
            raise BadRequest("after must be a whole number.", "bad_cursor")
        access.require_session(self._caller, self.id)
        if not in_transaction():
            return None
        extent = log.extent(self.id)
        if not (extent and extent.ended):
            raise transaction.TransactionManagementError(
                "Inside a transaction, only an ended log can be followed: a worker cannot see what is not"
                " committed, and may be waiting for this transaction's locks. Follow it after the commit."
            )
        return [entry.record for entry in log.entries(self.id, after)]

    async def _batches(self, after: int, timeout: float | None) -> AsyncGenerator[Sequence[Record]]:
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        tails = next((each.tails for each in worker.running() if each.loop is loop), None) or Tails()
        if not (batches := await tails.open(self.id, after)):
            return
        async with contextlib.aclosing(batches):
            while True:
                async with asyncio.timeout_at(deadline):
                    records = await anext(batches, None)
                if records is None:
                    raise NotFound
                if records:
                    yield records
                    if records[-1].type in TERMINAL_TYPES:
                        return


def record(decision: Decision) -> None:
    decisions.record(decision)
    hint("work", decision.session_id)


def in_transaction() -> bool:
    return connection.in_atomic_block or bool(connection.connection and not connection.autocommit)


async def _next(batches: AsyncGenerator[Sequence[Record]]) -> Sequence[Record] | None:
    return await anext(batches, None)
