"""The sessions that this worker holds: running an attempt at each, and claiming more."""

import asyncio
import contextlib
from uuid import UUID

from ..conf import config
from ..models import Session
from ..protocol.phases import Phase
from ..store import claims, db, leases
from ..store.claims import Claim, Free
from ..store.commit import Append
from ..store.leases import LeaseLost
from ..store.open_log import OpenLog
from ..store.writer import Writer
from . import descriptors
from .attempt import Attempt
from .follow import Tails
from .hints import Hints
from .lease import Lease
from .pacing import Pacing
from .services import Services
from .tasks import spawn
from .timing import nap

BUSY_POLL_SECONDS = 0.25
IDLE_POLL_SECONDS = 1


class Attempts:
    """Starts, stops and counts a worker's attempts, and tells them what its poll has found."""

    def __init__(self, lease: Lease, tails: Tails, hints: Hints) -> None:
        self._pacing = pacing = Pacing(lambda: len(self._running))
        self.writer = Writer(self._committed, self._refused, pacing.between_commits)
        self.services = Services(lease, pacing.until_next_read)
        self.starting: set[UUID] = set()  # held by this worker, and being stored or read back
        self.look_now = asyncio.Event()
        self._handing_over = False
        self._idle = False
        self._lease = lease
        self._tails = tails
        self._hints = hints
        self._running: dict[UUID, tuple[Attempt, asyncio.Task[None]]] = {}
        self._claiming = asyncio.Lock()  # so that a session being claimed is not taken for an orphan

    def __len__(self) -> int:
        return len(self._running) + len(self.starting)

    @property
    def room(self) -> float:
        if self._pacing.overloaded:
            return 0
        return min(config().max_active_per_worker or float("inf"), descriptors.most_answers()) - len(self)

    def start(self, claim: Claim, claimed_by: str = "") -> None:
        session = claim.session
        # If that lease was lost meanwhile, the session went with it.
        if session.worker_id != self._lease.id or self._handing_over:
            return
        attempt = Attempt(claim, OpenLog(self.writer, session, claim.progress, claimed_by), self.services)
        tail = self._tails.begin_producing(session.id, claim.progress.last_record)
        task = spawn(self._run(attempt), f"session {session.id}")
        if self._idle:  # a cancel through another worker must not wait for the idle poll
            self._idle = False
            asyncio.get_running_loop().call_later(BUSY_POLL_SECONDS, self.look_now.set)
        self._running[session.id] = attempt, task

        def forget(_: object) -> None:
            del self._running[session.id]
            self._tails.end_producing(tail)
            if claim.progress.fold.phase is Phase.WAITING:
                self.look_now.set()  # a cancel or a decision may have crossed its last commit
            if session.background:
                self._hints.tell("work", session.id)  # its place is free

        task.add_done_callback(forget)

    async def _run(self, attempt: Attempt) -> None:
        with contextlib.suppress(LeaseLost):
            await attempt.run()

    def abandon_all(self) -> None:
        for attempt, _ in self._running.values():
            self._refused(attempt.log)

    async def hand_over_all(self) -> None:
        self._handing_over = True
        for attempt, _ in self._running.values():
            attempt.hand_over()
        if self._running:
            await asyncio.wait([task for _, task in self._running.values()])

    async def look_for_work(self) -> None:
        """The one poll that finds cancels, decisions and free sessions."""
        await self._lease.registered.wait()
        news = await db.read(claims.news, self._lease.id)
        for session_id in self._running.keys() & news.cancelled:
            self._running[session_id][0].cancel()
        if decided := self._running.keys() & news.decided:
            await db.write(claims.acknowledge_decisions, decided)
            for session_id in self._running.keys() & decided:
                self._running[session_id][0].decided()
        if wanted := await self._claimable([each for each in news.free if each.id not in self._running]):
            await self._claim(wanted)
        self._idle = not len(self)
        await nap(self.look_now, IDLE_POLL_SECONDS if self._idle else BUSY_POLL_SECONDS)

    async def drop_orphans(self) -> None:
        """Make the sessions that this worker runs, and those that the table says it holds, the same."""
        await asyncio.sleep(config().lease_seconds / 2)
        async with self._claiming:
            running_before, starting_before = dict(self._running), set(self.starting)
            held = set(await db.read(claims.held, self._lease.id))
            for session_id, (attempt, _) in running_before.items():
                if session_id not in held and not attempt.log.closed:  # its row was deleted
                    self._refused(attempt.log)
            # A commit of unknown outcome, or an attempt that failed, leaves a session without one.
            orphans = held.difference(running_before, starting_before, self._running, self.starting)
            if orphans and not self._handing_over:
                await db.write(claims.drop, self._lease.id, orphans)
                self.look_now.set()

    async def _claimable(self, free: list[Free]) -> list[Free]:
        if not free or self._handing_over:
            return []
        # Ending a cancelled session takes no room, so Stop works on a full or draining worker.
        cancelled = [each for each in free if each.phase is Phase.CANCELLING]
        rest = [each for each in free if each.phase is not Phase.CANCELLING]
        if self._lease.draining:
            alone = not await db.read(leases.others_accept_work, self._lease.id)
            rest = [each for each in rest if alone and each.phase is Phase.WAITING and not each.background]
        return cancelled + rest[: int(max(0, min(self.room, claims.AT_ONCE)))]

    async def _claim(self, wanted: list[Free]) -> None:
        lease_id = self._lease.id
        async with self._claiming:
            with contextlib.suppress(LeaseLost):
                for session in await db.write(claims.claim, lease_id, wanted):
                    self.starting.add(session.id)
                    spawn(self._resume(session, lease_id), f"resume {session.id}")

    async def _resume(self, session: Session, lease_id: UUID) -> None:
        """In a task of its own, so that reading a long log delays no Stop."""
        try:
            claim = await db.read_long_patiently(claims.resume, session, lease_id)
            self.start(claim, self._lease.name)
            self._hints.tell("owner", claim.session.conversation.owner_id)
        except LeaseLost:  # taken over again, or deleted
            pass
        finally:
            self.starting.discard(session.id)
            self.look_now.set()  # there may be more

    def _committed(self, appends: list[Append]) -> None:
        for append in appends:
            session = append.session
            self._tails.publish(session.id, [entry.record for entry in append.entries])
            if append.closing:
                self._hints.tell("owner", session.conversation.owner_id)
                if append.closing.freed_next:
                    self._hints.tell("work", session.id)
        self._hints.tell_others("log", (append.session.id for append in appends if append.entries))

    def _refused(self, log: OpenLog) -> None:
        log.refused = True
        if (running := self._running.get(log.session.id)) and running[0].log is log:
            running[1].cancel()
