"""The one mechanism beneath `step`, `call`, `ask`, `say` and `generate`.

An operation is stored as it begins and as it ends. A worker that runs the code again gets the stored
ending in place of the work. Each operation has a task of its own, so that stopping the run can let a
tool finish and record its result, whatever the host's code does with the cancellation.
"""

import asyncio
import contextlib
import enum
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

from ...conf import config
from ...models import Decision
from ...protocol.events import Cancelled, Delta, Error, Terminal
from ...protocol.journal import Began, Ended, Ran
from ...protocol.phases import Phase
from ...store import db, decisions, gate
from ...store.leases import LeaseLost
from ...store.open_log import OpenLog
from ...tools.outcome import clipped
from ..lease import Lease
from . import faults
from .replay import Replay

LEAST_OUTPUT_BYTES = 200
JOURNAL_SHARE = 3  # times `MAX_ANSWER_BYTES`: it repeats calls' arguments, and holds steps' results
TURNS_TO_GO_ON = 16  # of the event loop, for the host's code to begin what follows an operation's end


class Pause(enum.Enum):
    """Why a run stops though its answer has not ended."""

    WAITING = "only a person can let it go on"
    HANDING_OVER = "another worker is to go on with it"


enclosing: ContextVar[Operation | None] = ContextVar("operation", default=None)


class Operations:
    """Those of one attempt."""

    def __init__(self, log: OpenLog, lease: Lease) -> None:
        self.log = log
        self.lease = lease
        self.replay = Replay(log.progress.journal, self._code_has_changed)
        self.floor = asyncio.Lock()  # held by the one operation that may add text
        self.stopping: Terminal | Pause | None = None
        self.not_run = {ran.of for ran in _latest_marks(log) if not ran.maybe}
        self._stop_called = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._waiting: set[asyncio.Task[Any] | None] = set()
        self._preparing = 0
        self._news = asyncio.Event()
        self._pausing: asyncio.Task[None] | None = None

    def operation(self, kind: str, name: str = "", ref: str = "") -> Operation:
        if outer := enclosing.get():
            raise RuntimeError(
                f"A {outer.kind} is not run again once it has ended, so it cannot contain a {kind}."
                " Call that from `answer` itself."
            )
        self.leave_if_stopping()
        return Operation(self, kind, name, ref)

    def stop(self, reason: Terminal | Pause) -> None:
        """The first reason counts."""
        if not self.stopping:
            self.stopping = reason
            self.replay.close()
            for task in self._tasks:
                _cancel_once(task)
            self._stop_called.set()

    async def stopped(self) -> Terminal | Pause:
        """Wait until the run is stopped, its model's request closed, and its tools ended or abandoned."""
        await self._stop_called.wait()
        if self._tasks:
            await asyncio.wait(self._tasks)
        assert self.stopping
        return self.stopping

    def end(self, ending: Terminal) -> NoReturn:
        """Stop from within, in a way that no `except Exception` of the host's can undo."""
        self.stop(ending)
        raise asyncio.CancelledError

    def leave_if_stopping(self) -> None:
        if self.stopping:
            raise asyncio.CancelledError

    async def gate(self) -> Any:
        """Pass this before anything with effects starts. Returns the session's user, freshly loaded.

        The start is stored, nobody has stopped the answer, the user is active, and the lease holds.
        """
        await self.log.committed()
        session = self.log.session
        phase, user = await db.read_patiently(gate.state, session.id, session.owner_id)
        if phase == Phase.CANCELLING:
            self.end(Cancelled())
        if session.owner_id is not None and not (user and user.is_active):
            self.end(Error("The user who asked is no longer active.", "user_inactive"))
        await self.lease.until_fresh()
        self.leave_if_stopping()
        return user

    async def say(self, delta: Delta) -> None:
        """Add to the log, within the answer's size and the writer's buffer."""
        if self.stopping:
            raise asyncio.CancelledError
        log = self.log
        log.say(delta)
        self.check_size()
        if log.full:
            await log.committed()

    def within_room(self, output: str) -> str:
        """As much of a tool's output as the answer has room for."""
        return clipped(output, max(config().max_answer_bytes - self.log.size, LEAST_OUTPUT_BYTES))

    def check_size(self, unstored_bytes: int = 0) -> None:
        limit = config().max_answer_bytes
        if self.log.size + unstored_bytes > limit or self.log.progress.journal.size > JOURNAL_SHARE * limit:
            self.end(Error(f"The answer grew past the limit of {limit:,} bytes.", "answer_too_long"))

    def hear_of_decision(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def decision(self, ref: str, just_asked: bool, may_pause: bool = True) -> Decision:
        """Wait for a person. Once every operation does, the run is paused and holds no worker."""
        task = asyncio.current_task()
        while True:
            news = self._news
            if not just_asked and (
                found := await db.read_patiently(decisions.decided, self.log.session.id, [ref])
            ):
                return found[0]
            just_asked = False
            if may_pause:
                self._waiting.add(task)
                self._consider_pausing()
            try:
                await news.wait()
            finally:
                self._waiting.discard(task)

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """Around work that leads up to an operation: the run is not paused for another's wait meanwhile."""
        self._preparing += 1
        try:
            yield
        finally:
            self._preparing -= 1
            self._consider_pausing()

    def start(self, work: Awaitable[Any], name: str) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(work)
        task.set_name(name)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def forget(self, task: asyncio.Task[Any] | None) -> None:
        """The operation of this task has ended."""
        if task in self._tasks:
            self._tasks.remove(task)
            self._consider_pausing()

    def _done(self, task: asyncio.Task[Any]) -> None:
        self.forget(task)
        if not task.cancelled():
            task.exception()  # its caller may have left, and asyncio would log it

    @property
    def _only_waits(self) -> bool:
        return bool(self._tasks) and self._tasks == self._waiting and not self._preparing

    def _consider_pausing(self) -> None:
        if self._only_waits and not self.stopping:
            # Whoever sees the log wait must find the session's row waiting too, so both are one commit.
            self.log.gather()
            if self._pausing:
                self._pausing.cancel()
            self._pausing = asyncio.create_task(self._pause_if_still_waiting())

    async def _pause_if_still_waiting(self) -> None:
        for _ in range(TURNS_TO_GO_ON):
            await asyncio.sleep(0)
        if self._only_waits and self.log.progress.fold.phase is Phase.WAITING:
            self.stop(Pause.WAITING)
        if self.stopping is not Pause.WAITING:
            self.log.release()

    def _code_has_changed(self, missed: Began) -> None:
        what = f"{missed.kind} {missed.name.partition(chr(10))[0]}".strip()
        message = f"The assistant's code has changed, and no longer fits this answer's stored {what}."
        self.stop(Error(f"{message} Nothing was run twice.", "run_changed"))


class Operation:
    """One step, call, question, text or reply: new, or matched with its record in the journal."""

    def __init__(self, operations: Operations, kind: str, name: str, ref: str) -> None:
        self.kind = kind
        self.number = operations.replay.claim(kind, name)
        self.is_new = not self.number
        self.over = False
        self._has_floor = False
        self._asking_for_floor = asyncio.Lock()
        self._operations = operations
        stored = operations.log.progress.journal.entries.get(self.number)
        self.began = stored if isinstance(stored, Began) else Began(kind, name, 0, ref)

    @property
    def may_have_run(self) -> bool:
        """Whether an earlier worker was lost in the middle of it."""
        return not self.is_new and self.number not in self._operations.not_run

    def mark(self, may_have_run: bool) -> None:
        """Say that it was stopped before it started; or, before its gate, that it is started after all."""
        if may_have_run == (self.number in self._operations.not_run):
            self._operations.not_run ^= {self.number}
            self._operations.log.remember(Ran(self.number, may_have_run))

    async def take_floor(self) -> bool:
        """Be the only one to add text until this ends, or two texts would be shuffled. False if it was."""
        async with self._asking_for_floor:
            if self._has_floor:
                return False
            await self._operations.floor.acquire()
            self._has_floor = True
            return True

    async def perform(
        self, work: Callable[[], Awaitable[Any]], before: Callable[[], Awaitable[Any]] | None = None
    ) -> Any:
        """The stored result, or else that of `work`, as clean JSON. `before` precedes the record."""
        operations = self._operations
        if ended := await operations.replay.ending(self.number):
            if ended.dropped:
                await asyncio.Future()  # until the same code cancels it again
            if ended.fault:
                raise faults.raised_again(ended.fault)
            return ended.value
        operations.leave_if_stopping()
        operations.check_size()
        task = operations.start(self._carry_out(work, before), f"{self.kind} of {operations.log.session.id}")
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            _cancel_once(task)
            raise

    async def _carry_out(
        self, work: Callable[[], Awaitable[Any]], before: Callable[[], Awaitable[Any]] | None
    ) -> Any:
        operations, log = self._operations, self._operations.log
        enclosing.set(self)
        try:
            if before:
                await before()
            if self.is_new:
                self.began = Began(self.kind, self.began.name, log.settled().fold.last_id, self.began.ref)
                self.number = log.remember(self.began)
            value = await work()
        except asyncio.CancelledError:
            if self.number and not operations.stopping:
                log.remember(Ended(self.number, dropped=True))
            raise
        except LeaseLost:
            operations.stop(Pause.HANDING_OVER)
            raise asyncio.CancelledError from None
        except Exception as error:
            if self.number:
                log.remember(Ended(self.number, fault=faults.stored(error)))
            raise
        else:
            log.remember(Ended(self.number, value))
            return value
        finally:
            self.over = True
            if self._has_floor:
                operations.floor.release()
            operations.forget(asyncio.current_task())


def _latest_marks(log: OpenLog) -> list[Ran]:
    return list({ran.of: ran for _, ran in log.progress.journal.all(Ran)}.values())


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancel would cut short the moment that a tool gets to finish."""
    if not task.cancelling():
        task.cancel()
