"""One session on this worker, from its claim to its one ending."""

import asyncio
import logging
import traceback

import msgspec

from ..conf import config
from ..protocol.events import Cancelled, Done, Error, Note, Recovered, Terminal
from ..protocol.fold import ToolPart
from ..protocol.phases import Phase
from ..protocol.text import byte_length
from ..providers.base import ProviderError
from ..store.claims import Claim
from ..store.leases import LeaseLost
from ..store.writer import Log
from .calls import CancelRequested, close_open_calls
from .custom import CustomLoop
from .tool_loop import Services, ToolLoop

logger = logging.getLogger(__name__)

MOST_CRASHES = 3


class Producer:
    def __init__(self, claim: Claim, log: Log, services: Services) -> None:
        self.log = log
        self.decided = asyncio.Event()  # there may be a decision to read
        self._taken_over = claim.interrupted
        self._services = services
        self._model = model = config().offered_models.get(claim.session.model)
        self._loop = (
            CustomLoop(log, services.lease, self._stalled)
            if model and model.producer
            else ToolLoop(log, services, self.decided, self._stalled)
        )
        self._scope: asyncio.Timeout | None = None
        self._stopped = False
        self._ending: Terminal | None = None  # why it was stopped; None hands the session over
        if claim.session.epoch > 1:
            self.decided.set()
            said = [part.text for part in log.progress.fold.answer.parts if not isinstance(part, ToolPart)]
            log.text_bytes = sum(map(byte_length, said))
        if claim.session.phase == Phase.CANCELLING:
            self.stop(Cancelled(by=claim.session.stopped_by, taken_back=claim.session.taken_back))
        elif claim.interrupted and claim.session.crashes >= MOST_CRASHES:
            self.stop(Error("The answer was lost in a crash three times.", "recovery_exhausted"))
        elif claim.interrupted and model and model.producer and not model.idempotent:
            self.stop(Error("The answer was interrupted, and is not safe to run again.", "interrupted"))

    def stop(self, ending: Terminal | None) -> None:
        """Close the model's request, stop the tools, and only then write the ending, if there is one."""
        if self._stopped:
            return
        self._stopped, self._ending = True, ending
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    async def run(self) -> None:
        log = self.log
        ending = self._ending if self._stopped else await self._work()
        if ending:
            close_open_calls(log)
            note = self._loop.last_note if isinstance(ending, Done) else None
            log.append(msgspec.structs.replace(ending, usage=ending.usage or self._loop.usage), note)
        if log.progress.fold.phase is not Phase.STREAMING:
            log.close()
        await log.committed()

    async def _work(self) -> Terminal | None:
        limit = config().max_answer_seconds
        scope = asyncio.timeout(limit - self.log.progress.active_ms / 1000)
        try:
            async with scope as self._scope:
                return await self._answer()
        except LeaseLost:
            raise
        except CancelRequested:
            return Cancelled()
        except Exception as error:
            if self._stopped:
                return self._ending
            if scope.expired():
                return Error(f"The answer took longer than the limit of {limit:g} s.", "answer_timeout")
            return self._failure(error)
        finally:
            self._scope = None

    async def _answer(self) -> Terminal | None:
        if not self._model:
            return Error(f"The model {self.log.session.model} is no longer set up.", "unknown_model")
        if self._taken_over:
            keep = self.log.progress.fold.answer.settled_event_id
            self.log.append(Recovered(keep), Note(worker=self._services.lease.name))
        return await self._loop.run(self._model, self._taken_over)

    def _stalled(self) -> None:
        self.stop(Error(f"The model made no progress for {config().stall_seconds:g} s.", "stalled"))

    def _failure(self, error: Exception) -> Error:
        if isinstance(error, ProviderError):
            return Error(error.message, error.code)
        # Without its message, which may quote a prompt or a key.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("session=%s failed with %s\n%s", self.log.session.id, type(error).__name__, where)
        return Error("The answer failed because of a fault in the server.", "internal")
