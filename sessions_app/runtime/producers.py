"""The sessions that this worker holds: starting their producers, and claiming more."""

import asyncio
import contextlib
import logging
from uuid import UUID

import msgspec

from ..conf import config
from ..protocol.events import Cancelled
from ..protocol.phases import InvalidLog, Phase
from ..providers import Providers
from ..store import claims, commit, db, leases
from ..store.claims import Claim, Free
from ..store.commit import Append
from ..store.leases import LeaseLost
from ..store.writer import Log, Writer
from ..tools import Toolboxes
from . import receivers
from .follow import Tails
from .hints import Hints
from .lease import Lease
from .pacing import Pacing
from .producer import Producer
from .tasks import spawn
from .timing import nap
from .tool_loop import Services

logger = logging.getLogger(__name__)

BUSY_POLL_SECONDS = 0.25
IDLE_POLL_SECONDS = 1
CHECKPOINT_SECONDS = 1.5
CLAIMS_AT_ONCE = 50


class Producers:
    def __init__(self, lease: Lease, tails: Tails, hints: Hints) -> None:
        self._pacing = pacing = Pacing(lambda: len(self._running))
        self.writer = Writer(self._committed, self._refused, pacing.between_commits)
        self.services = Services(lease, Providers(), Toolboxes(), pacing.until_next_read)
        self.starting: set[UUID] = set()  # being stored, with this worker as their holder
        self.look_now = asyncio.Event()
        self.claiming = True
        self._idle = False
        self._lease = lease
        self._tails = tails
        self._hints = hints
        self._running: dict[UUID, tuple[Producer, asyncio.Task[None]]] = {}
        self._claims = asyncio.Lock()  # so that a session being claimed is not taken for an orphan

    def __len__(self) -> int:
        return len(self._running) + len(self.starting)

    @property
    def room(self) -> float:
        if self._pacing.overloaded:
            return 0
        return (config().max_active_per_worker or float("inf")) - len(self)

    def start(self, claim: Claim) -> None:
        session = claim.session
        if session.worker_id != self._lease.id:  # that lease was lost meanwhile, and the session with it
            return
        producer = Producer(claim, Log(self.writer, session, claim.progress), self.services)
        tail = self._tails.begin_producing(session.id, claim.progress.last_record)
        task = spawn(self._produce(producer), f"session {session.id}")
        if self._idle:  # a cancel through another worker must not wait for the idle poll
            self._idle = False
            asyncio.get_running_loop().call_later(BUSY_POLL_SECONDS, self.look_now.set)
        self._running[session.id] = producer, task

        def forget(_: object) -> None:
            del self._running[session.id]
            self._tails.end_producing(tail)
            self.look_now.set()  # a cancel or a decision may have crossed its last commit

        task.add_done_callback(forget)

    async def _produce(self, producer: Producer) -> None:
        with contextlib.suppress(LeaseLost):
            await producer.run()
            session, answer = producer.log.session, producer.log.progress.fold.answer
            if session.ended_at:
                logger.info(
                    "session=%s %s %s", session.id, answer.phase, answer.error.code if answer.error else ""
                )
                receivers.announce(session)

    def abandon_all(self) -> None:
        for producer, _ in self._running.values():
            self._refused(producer.log)

    async def hand_over_all(self) -> None:
        self.claiming = False
        async with self._claims:
            for producer, _ in self._running.values():
                producer.stop(None)
        if self._running:
            await asyncio.wait([task for _, task in self._running.values()])

    async def look_for_work(self) -> None:
        await self._lease.registered.wait()
        async with self._claims:
            news = await db.read(claims.news, self._lease.id)
            if news.decided:
                await db.write(claims.acknowledge_decisions, news.decided)
            for session_id in self._running.keys() & news.cancelled:
                self._running[session_id][0].stop(Cancelled())
            for session_id in self._running.keys() & news.decided:
                self._running[session_id][0].decided.set()
            await self._claim(
                await self._claimable([row for row in news.free if row.id not in self._running])
            )
        self._idle = not self._running
        await nap(self.look_now, IDLE_POLL_SECONDS if self._idle else BUSY_POLL_SECONDS)

    async def drop_orphans(self) -> None:
        """Make the sessions that this worker runs, and those that the table says it holds, the same."""
        await asyncio.sleep(config().lease_seconds / 2)
        async with self._claims:
            running_before, starting_before = dict(self._running), set(self.starting)
            held = set(await db.read(claims.held, self._lease.id))
            for session_id, (producer, _) in running_before.items():
                if session_id not in held and not producer.log.closed:  # deleted with its user
                    self._refused(producer.log)
            # A commit of unknown outcome, or a producer that failed, leaves a session without one.
            orphans = held.difference(running_before, starting_before, self._running, self.starting)
            if orphans and self.claiming:
                await db.write(claims.drop, self._lease.id, orphans)
                self.look_now.set()

    async def checkpoint(self) -> None:
        await asyncio.sleep(CHECKPOINT_SECONDS)
        if self._running:
            await db.checkpoint()

    async def _claimable(self, free: list[Free]) -> list[Free]:
        if not free or not self.claiming:
            return []
        # Ending a cancelled session takes no room, so Stop works on a full or draining worker.
        cancelling = [row for row in free if row.phase == Phase.CANCELLING]
        rest = [row for row in free if row.phase != Phase.CANCELLING]
        if self._lease.draining:
            alone = not await db.read(leases.others_accept_work, self._lease.id)
            rest = [row for row in rest if alone and row.phase == Phase.WAITING]
        room = int(max(0, min(self.room, CLAIMS_AT_ONCE)))
        return cancelling[:CLAIMS_AT_ONCE] + rest[:room]

    async def _claim(self, session_ids: list[Free]) -> None:
        if not session_ids:
            return
        lease_id = self._lease.id
        with contextlib.suppress(LeaseLost):
            for session in await db.write(claims.claim, lease_id, session_ids):
                try:
                    self.start(claim := await db.read_patiently(claims.resume, session, lease_id))
                    self._hints.tell("owner", claim.session.owner_id)
                except LeaseLost:  # taken over again, or deleted
                    continue
                except (InvalidLog, msgspec.DecodeError) as error:
                    logger.error("session=%s Its log is damaged (%s).", session.id, type(error).__name__)
                    await db.write(commit.fail_damaged, lease_id, session)
                self.look_now.set()  # there may be more

    def _committed(self, appends: list[Append]) -> None:
        for session, entries, closing in appends:
            self._tails.publish(session.id, [entry.record for entry in entries])
            if closing:
                self._hints.tell("owner", session.owner_id)
        self._hints.tell_others("log", (append.session.id for append in appends))

    def _refused(self, log: Log) -> None:
        log.refused = True
        if (running := self._running.get(log.session.id)) and running[0].log is log:
            running[1].cancel()
