"""One worker's time with one session: from its claim to its ending, a wait for a person, or a handover."""

import asyncio
import logging

from django.core.exceptions import ImproperlyConfigured
from msgspec.structs import replace

from .. import assistants, tracing
from ..conf import config
from ..errors import Refusal, RunFailure
from ..protocol.events import Cancelled, Done, Error, Terminal
from ..protocol.phases import LIVE_PHASES, Phase
from ..providers.base import ProviderError
from ..store import db, decisions
from ..store.claims import Claim
from ..store.leases import LeaseLost
from ..store.open_log import OpenLog
from ..tools.outcome import described
from . import receivers, spans, titles
from .crashes import Crashes
from .run import Run
from .run.charges import charge_lost_requests
from .run.closing import close_open_parts
from .run.finishing import finish, let_go
from .run.operations import Operations, Pause
from .services import Services

logger = logging.getLogger(__name__)


class Attempt:
    """Runs the assistant's code for one session, and writes the ending whatever that code does."""

    def __init__(self, claim: Claim, log: OpenLog, services: Services) -> None:
        self.log = log
        self._interrupted = claim.interrupted
        self._services = services
        self._operations = Operations(log, services.lease)
        self._crashes = Crashes(log)
        self._assistant = assistants.find(log.session.assistant)

    def cancel(self) -> None:
        """The session's row says that it was stopped."""
        self._operations.stop(Cancelled())

    def decided(self) -> None:
        """There is a new decision to read."""
        self._operations.hear_of_decision()

    def hand_over(self) -> None:
        self._operations.stop(Pause.HANDING_OVER)

    async def run(self) -> None:
        """Raises `LeaseLost` if the session turns out not to be this worker's."""
        session = self.log.session
        with tracing.span(f"invoke_agent {session.assistant}".strip(), session.asked.trace) as span:
            try:
                await self._run()
            finally:
                spans.describe_attempt(span, self.log, self._interrupted)

    async def _run(self) -> None:
        session = self.log.session
        try:
            if not session.ended_at:
                await self._answer()
                if session.ended_at and self._finishes:
                    await finish(self._new_run())
            elif self._finishes and not self._crashes.exhausted:  # the worker that ended it was lost
                self.log.closed = True
                await self._crashes.begin(self._services.trial)
                await finish(self._new_run())
            else:
                await let_go(session)
        finally:
            self._operations.stop(Pause.HANDING_OVER)
            self._crashes.end()

    @property
    def _finishes(self) -> bool:
        return bool(self._assistant and assistants.overrides(self._assistant, "finished"))

    def _new_run(self) -> Run:
        assert self._assistant
        return Run(self._assistant, self._operations, self._services)

    async def _answer(self) -> None:
        log, operations = self.log, self._operations
        charge_lost_requests(log)
        run = None
        if ending := self._reason_not_to_run():
            operations.stop(ending)
        else:
            await self._until_stopped(run := self._new_run())
        reason = await operations.stopped()
        if reason is Pause.WAITING:
            log.close()
            log.release()
        elif not isinstance(reason, Pause):
            await self._end(reason, run)
        await log.committed()
        if log.session.ended_at:
            answer = log.progress.fold.answer
            code = answer.error.code if answer.error else ""
            logger.info("session=%s %s %s", log.session.id, answer.phase, code)
            receivers.announce(log.session)
            if titles.is_wanted(log.session):
                receivers.after_ending(titles.give_title(self._new_run()), "title")

    def _reason_not_to_run(self) -> Terminal | None:
        session, progress = self.log.session, self.log.progress
        if progress.damaged or progress.fold.phase not in LIVE_PHASES:
            logger.error("session=%s Its log is damaged.", session.id)
            progress.fold.answer.phase = Phase.STREAMING
            return Error("The answer's log is damaged.", "damaged_log")
        if session.phase == Phase.CANCELLING:
            return Cancelled()
        if self._crashes.exhausted:
            return Error("The answer was lost in one crash after another.", "recovery_exhausted")
        if not self._assistant:
            return Error(f"The assistant {session.assistant} is no longer set up.", "unknown_assistant")
        if session.model not in config().offered_models:
            return Error(f"The model {session.model} is no longer set up.", "unknown_model")
        return None

    async def _until_stopped(self, run: Run) -> None:
        """The host's code has a task of its own, so that the answer can end though that code does not."""
        limit = config().max_answer_seconds
        too_long = Error(f"The answer took longer than the limit of {limit:g} s.", "answer_timeout")
        left = limit - self.log.progress.active_ms / 1000
        timer = asyncio.get_running_loop().call_later(left, self._operations.stop, too_long)
        job = run.host.start_answer(lambda: self._work(run))
        try:
            await self._operations.stopped()
        finally:
            timer.cancel()
            job.dismiss()

    async def _work(self, run: Run) -> None:
        stop = self._operations.stop
        try:
            await self._crashes.begin(self._services.trial)
            await run.to_its_end(self._interrupted)
        except LeaseLost:
            stop(Pause.HANDING_OVER)
        except BaseException as error:  # even `SystemExit`, which would end the event loop
            if not self._operations.stopping:
                stop(self._failure(error))

    async def _end(self, ending: Terminal, run: Run | None) -> None:
        log = self.log
        if isinstance(ending, Cancelled):
            ending = await db.read_patiently(decisions.cancellation, log.session.id)
        await close_open_parts(log)
        charge_lost_requests(log)
        note = run.closing_note if run and isinstance(ending, Done) else None
        log.append(replace(ending, usage=log.progress.journal.usage), note)
        log.close(keep_held=self._finishes)

    def _failure(self, error: BaseException) -> Error:
        session_id = self.log.session.id
        if isinstance(error, ProviderError | RunFailure | Refusal):
            return Error(str(error), error.code)
        if isinstance(error, ImproperlyConfigured):
            logger.error("session=%s %s", session_id, error)
            return Error(
                "The assistant or its tools are set up wrongly. `manage.py check` says why.", "model_setup"
            )
        logger.error("session=%s failed with %s", session_id, described(error))
        return Error("The answer failed because of a fault in the server.", "internal")
