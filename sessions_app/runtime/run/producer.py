"""A `PRODUCER` generator as one operation of the run. It is trusted with none of the log's invariants."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

import msgspec
from django.utils.module_loading import import_string

from ...conf import Model, config
from ...errors import Interrupted
from ...protocol.events import (
    Data,
    Delta,
    Done,
    Error,
    FinishReason,
    Note,
    Recovered,
    TextDelta,
    ToolResult,
    ToolStart,
    Usage,
)
from ...protocol.text import byte_length, estimate_tokens
from ...protocol.transcript import Turn
from ...providers.base import ProviderError
from ...store.files import OpenableFile
from ...tools.outcome import succeeded_async
from ...tools.progress import Reporter
from ..timing import IdleTimer
from . import charges, closing, emitted, extras, replies, speech, yields
from .calls import new_call_id
from .operations import Operation
from .yields import BadProducer

if TYPE_CHECKING:
    from .run import Run

logger = logging.getLogger(__name__)

MOST_CALLS = 1000


@dataclass(frozen=True)
class ProducerContext:
    """What a generator is called with."""

    prompt: str
    history: list[Turn]  # the earlier turns of the session's branch, oldest first
    user_id: Any  # None for a guest
    session_id: UUID
    conversation_id: UUID
    model: Model  # its entry of `MODELS`
    files: Sequence[OpenableFile] = ()  # the prompt's


async def produce(run: Run) -> FinishReason:
    operation = run.operations.operation("producer")
    reason: FinishReason = await operation.perform(
        _Production(run, operation).run, before=operation.take_floor
    )
    return reason


class _Production:
    """Reads a `PRODUCER` generator to its end, and writes what it yields to the log."""

    def __init__(self, run: Run, operation: Operation) -> None:
        self._run = run
        self._operation = operation
        self._operations = run.operations
        self._log = run.operations.log
        self._open: dict[str, str] = {}  # from the generator's id of a call to ours
        self._reporters: dict[str, Reporter] = {}  # of the open calls, by the generator's id
        self._usage: Usage | None = None
        self._ending: Done | Error | None = None
        self._kept = ""  # an earlier run's text that stays in the log, as far as this run has not repeated it
        self._repeated = ""  # since the last call: held back until it is known to be a repeat

    async def run(self) -> FinishReason:
        log, model = self._log, self._run.model
        if self._operation.may_have_run:
            self._start_again()
        texts = [text for turn in self._run.history for text in (turn.prompt, *(s.text for s in turn.steps))]
        input_tokens = estimate_tokens(sum(map(byte_length, [self._run.prompt, *texts])))
        await charges.reserve(log, input_tokens)
        self._operation.mark(may_have_run=True)
        await self._operations.gate()
        charge = charges.open_charge(log, model, input_tokens)
        stall = IdleTimer(config().stall_seconds, partial(replies.stalled, self._operations))
        name = f"session={log.session.id} Its generator"
        job = self._run.host.start(name, partial(self._read, stall), is_async=True, lend=True)
        try:
            result = await job.result()
        finally:
            stall.cancel()
            for report in self._reporters.values():
                report.close()
            if not job.task.done() and not await job.stop() and job.running:
                logger.warning("%s ignored the cancel.", name)
            if self._usage:  # otherwise it is estimated
                charges.close_charge(log, charge, self._usage)
        self._operations.leave_if_stopping()
        if not result or not isinstance(result.error, Exception | None):
            raise BadProducer(f"raised {type(result.error).__name__ if result else 'CancelledError'}")
        result.unwrap()
        return self._finish_reason()

    def _start_again(self) -> None:
        """Its calls run again, so the log shows them again. Its text is not said twice."""
        if not self._run.model.idempotent:
            raise Interrupted("The answer was interrupted, and is not safe to run again.")
        log, fold = self._log, self._log.progress.fold
        log.append(Recovered(fold.answer.settled_event_id))
        for call in fold.open_calls:
            extras.close_call(log, closing.cut_short(call))
        emitted.withdraw_cards_of(log, self._operation)
        self._kept = speech.text_after(log, self._operation.began.after)

    async def _read(self, stall: IdleTimer) -> None:
        run, session = self._run, self._log.session
        context = ProducerContext(
            run.prompt,
            run.history,
            session.owner_id,
            session.id,
            session.conversation_id,
            run.model,
            run.files,
        )
        # In a thread, because an agent's library can take seconds to import.
        events = (await asyncio.to_thread(import_string, run.model.producer))(context)
        if not inspect.isasyncgen(events):
            raise BadProducer(f"is not an async generator: it returned a {type(events).__name__}")
        async with contextlib.aclosing(events):
            async for event in events:
                self._operations.leave_if_stopping()
                if self._ending:
                    raise BadProducer(f"yielded a {type(event).__name__} after its ending")
                if await self._record(yields.checked(event)):
                    stall.touch()
                await asyncio.sleep(0)  # it may never await, and Stop must get its turn

    async def _record(self, event: yields.Yielded) -> bool:
        """Return whether it counts as progress."""
        if isinstance(event, Delta):
            return await self._say(event)
        if isinstance(event, ToolStart):
            await self._start(event)
        elif isinstance(event, ToolResult):
            await self._finish(event)
        elif isinstance(event, Data):
            self._show(event)
        elif isinstance(event, emitted.Extra):
            await speech.add_extra(self._operations, self._operation, event)
        elif isinstance(event, Usage):
            self._usage = yields.possible(self._usage + event if self._usage else event)
        elif isinstance(event, Done | Error):
            self._operations.check_size(len(event.message + event.code) if isinstance(event, Error) else 0)
            self._ending, self._usage = event, event.usage or self._usage  # an ending's usage is the whole
        return True

    async def _say(self, delta: Delta) -> bool:
        if self._kept and isinstance(delta, TextDelta):
            if self._kept.startswith(delta.delta):
                self._kept, self._repeated = self._kept[len(delta.delta) :], self._repeated + delta.delta
                return bool(delta.delta)
            went_past = delta.delta.startswith(self._kept)
            text = delta.delta.removeprefix(self._kept) if went_past else self._repeated + delta.delta
            self._kept, delta = "", TextDelta(text)
        if delta.delta and not self._kept:
            self._operations.check_size(len(delta.delta))
            await self._operations.say(delta)
        return bool(delta.delta)

    def _show(self, data: Data) -> None:
        if data.name == "progress" and (report := self._reporters.get(data.data_id)):
            report(data.value or "")
        else:
            self._operations.check_size(len(msgspec.json.encode(data)))
            self._log.append(data)

    async def _start(self, call: ToolStart) -> None:
        if call.tool_call_id in self._open:
            raise BadProducer("started a call with the id of one that is still open")
        if len(self._log.progress.fold.calls) >= MOST_CALLS:
            raise ProviderError(f"The producer went past the limit of {MOST_CALLS:,} calls.", "tool_rounds")
        note, self._repeated = None if self._open else Note(ends_step=True), ""
        call_id = self._open[call.tool_call_id] = new_call_id()
        self._reporters[call.tool_call_id] = Reporter(partial(self._run.calls.show_progress, call_id))
        self._operations.check_size(len(msgspec.json.encode(call)))
        self._log.append(ToolStart(call_id, call.name, call.input), note)
        await self._operations.gate()  # the generator runs the call when it goes on

    async def _finish(self, result: ToolResult) -> None:
        if not (call_id := self._open.pop(result.tool_call_id, None)):
            raise BadProducer("yielded a result for a call that is not open")
        self._reporters.pop(result.tool_call_id).close()
        outcome = await succeeded_async(result.output)
        self._operations.leave_if_stopping()
        output = self._operations.within_room(outcome.output)
        extras.close_call(self._log, ToolResult(call_id, result.status, output), outcome.extras)
        self._operations.check_size()
        await self._log.committed()

    def _finish_reason(self) -> FinishReason:
        if isinstance(self._ending, Error):
            raise ProviderError(self._ending.message, self._ending.code)
        if not self._log.progress.fold.calls and not self._run.text.strip():
            raise ProviderError("The producer ended without any text.", "empty_answer")
        return self._ending.finish_reason if self._ending else "stop"
