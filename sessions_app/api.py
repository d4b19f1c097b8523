"""The Python interface. Each function has an async twin whose name begins with `a`.

It acts on the caller's own database connection, and so inside the caller's transaction. It never
makes a process a worker: what it stores, a worker picks up.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from typing import Any, TypedDict, cast
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.utils.asyncio import async_unsafe
from msgspec import UNSET, UnsetType

from .conf import config
from .errors import BadRequest, NotFound, Refusal, TooLarge
from .protocol.events import (
    TERMINAL_TYPES,
    Done,
    Error,
    FinishReason,
    ReasoningDelta,
    Record,
    TextDelta,
    ToolResult,
    ToolStart,
    Usage,
)
from .protocol.phases import LIVE_PHASES, Phase
from .protocol.text import byte_length
from .providers.base import Working
from .runtime import worker
from .runtime.custom import ProducerContext
from .runtime.follow import Tails
from .runtime.hints import Topic
from .signals import session_ended
from .store import access, decisions, log
from .store.create import create
from .store.intake import Ask, prepare

__all__ = [
    "Done",
    "Error",
    "Phase",
    "ProducerContext",
    "ReasoningDelta",
    "Record",
    "Refusal",
    "SessionHandle",
    "Snapshot",
    "TextDelta",
    "ToolResult",
    "ToolStart",
    "Usage",
    "Working",
    "aget",
    "astart",
    "get",
    "session_ended",
    "start",
]

Id = UUID | str


class Snapshot(TypedDict):
    """What `GET /sessions/:id` answers."""

    id: str
    conversationId: str
    parentId: str | None
    prompt: str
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


@dataclass(frozen=True)
class SessionHandle:
    """A session, with the rights of the user who started it. It comes from `start` or `get`."""

    id: UUID
    conversation_id: UUID
    user_id: Any
    caller: access.Caller

    def snapshot(self) -> Snapshot:
        return cast(Snapshot, log.snapshot(access.session(self.caller, self.id)))

    def cancel(self) -> Phase:
        """Ask for a cancel, and return the phase. The `cancelled` event confirms it."""
        phase = decisions.cancel(self.id, self.caller.name)
        _hint("pending", self.id)
        return phase

    def decide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        decisions.record(decisions.verdict(self.caller, self.id, call_id, approved, reason))
        _hint("pending", self.id)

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

    async def afollow(self, after: int = 0, *, timeout: float | None = None) -> AsyncGenerator[Record]:
        if (stored := await sync_to_async(self._without_waiting)(after)) is not None:
            for record in stored:
                yield record
            return
        async with contextlib.aclosing(self._batches(after, timeout)) as batches:
            async for records in batches:
                for record in records:
                    yield record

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
        if not _in_transaction():
            return None
        extent = log.extent(self.id)
        if not (extent and extent.ended):
            raise transaction.TransactionManagementError(
                "Inside a transaction, only an ended log can be followed: a worker cannot see what is not"
                " committed, and may be waiting for this transaction's locks. Follow it after the commit."
            )
        return [entry.record for entry in log.entries(self.id, after)]

    async def _batches(self, after: int, timeout: float | None) -> AsyncGenerator[list[Record]]:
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


def start(
    prompt: str,
    *,
    user: Any,
    conversation_id: Id | None = None,
    parent_id: Id | UnsetType | None = UNSET,
    model: str | None = None,
    idempotency_key: str = "",
) -> SessionHandle:
    """Store a session for a worker to answer, once the caller's transaction has committed."""
    owner_id = _owner_id(user)
    caller = access.Caller(user if owner_id else None, site=user is None)
    if isinstance(prompt, str) and byte_length(prompt) > config().max_body_bytes:
        raise TooLarge(config().max_body_bytes)
    new = Ask(
        caller=caller,
        prompt=prompt,
        conversation_id=access.optional_id(conversation_id, "conversation"),
        parent_id=parent_id if parent_id is UNSET else access.optional_id(parent_id, "parent session"),
        model=model,
        idempotency_key=idempotency_key and f"python {owner_id}\n{idempotency_key}",
    )
    session = create(prepare(new), replace_waiting=not _in_transaction()).session
    _hint("pending", session.id)
    _hint("owner", owner_id)
    return SessionHandle(session.id, session.conversation_id, owner_id, caller)


def get(session_id: Id, *, user: Any) -> SessionHandle:
    """The user's own session. Another's is as unknown as one that does not exist."""
    caller = access.Caller(user if _owner_id(user) else None, site=user is None)
    session = access.session(caller, access.parse_id(session_id))
    return SessionHandle(session.id, session.conversation_id, session.owner_id, caller)


astart = sync_to_async(start)
aget = sync_to_async(get)


def _owner_id(user: Any) -> access.OwnerId:
    if user is None:
        return None
    if not hasattr(user, "is_authenticated"):
        raise TypeError(f"user must be a user or None, not {type(user).__name__}.")
    if user.is_authenticated and user.is_active and user.pk is not None:
        return user.pk
    if user.is_anonymous and config().guests:
        return None
    raise Refusal(401, "unauthenticated", "This needs a signed-in, active user.")


def _in_transaction() -> bool:
    return connection.in_atomic_block or bool(connection.connection and not connection.autocommit)


def _hint(topic: Topic, changed: object) -> None:
    """Save this process's worker, if it has one, the wait for its next poll."""

    def tell() -> None:
        for each in worker.running():
            with contextlib.suppress(RuntimeError):  # its loop has closed
                each.loop.call_soon_threadsafe(each.hints.tell, topic, changed)

    if connection.in_atomic_block:
        transaction.on_commit(tell)
    else:
        tell()


async def _next(batches: AsyncGenerator[list[Record]]) -> list[Record] | None:
    return await anext(batches, None)
