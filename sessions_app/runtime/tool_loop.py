"""The work of an answer: ask the model, record what it says, run its tools, and repeat."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from django.core.exceptions import ImproperlyConfigured

from ..conf import Model, config
from ..protocol.events import Done, HistoryTrimmed, Note, Usage
from ..protocol.phases import Phase
from ..protocol.transcript import turn_of
from ..providers import Providers
from ..providers.base import ModelRequest, ProviderError
from ..store import db
from ..store.history import history
from ..store.writer import Log
from ..tools import Tool, Toolboxes
from .calls import Calls
from .history import History
from .lease import Lease
from .step import ModelStep, Reply, check_size

logger = logging.getLogger(__name__)

ENDED_EMPTY = ("The model ended without any text.", "empty_answer")
WHY_EMPTY = {
    "length": ("The model reached its output limit before it wrote any text.", "empty_answer"),
    "content_filter": ("The provider's content filter withheld the answer.", "content_filter"),
}


class Services(NamedTuple):
    """What a worker lends to each of its producers."""

    lease: Lease
    providers: Providers
    toolboxes: Toolboxes
    pace: Callable[[], float]


class ToolLoop:
    def __init__(
        self, log: Log, services: Services, decided: asyncio.Event, on_stall: Callable[[], None]
    ) -> None:
        self._log = log
        self._services = services
        self._decided = decided
        self._on_stall = on_stall
        self._step: ModelStep | None = None  # the one whose usage is not yet in the log
        self.last_note: Note | None = None  # to be stored with `done`

    @property
    def usage(self) -> Usage | None:
        known = self._log.progress.step_usages
        if self._step and (current := self._step.usage):
            known.append(current)
        return sum(known[1:], known[0]) if known else None

    async def run(self, model: Model, taken_over: bool) -> Done | None:
        """Return the answer's ending, or None if it has to wait for approvals."""
        log, services, session = self._log, self._services, self._log.session
        tools = await self._tools(model)
        calls = Calls(log, tools, services.lease, self._decided)
        if taken_over:
            calls.interrupt_unrepeatable()
        past: History | None = None
        while True:
            await calls.settle()
            if log.progress.fold.phase is Phase.WAITING:
                return None
            check_size(log.size)
            if past is None:
                earlier = await db.read_patiently(history, session) if session.parent_id else []
                past = History(model, tools.values(), earlier)
                del earlier  # only what fits the context is held
            turn = turn_of(session.prompt, log.progress.fold.answer, log.progress.notes, model.name)
            turns, input_tokens = past.ending_with(turn)
            if past.omitted != log.progress.fold.answer.omitted_turns:
                log.append(HistoryTrimmed(past.omitted))
            provider = await services.providers.for_model(model)
            await log.committed()
            request = ModelRequest(
                model=model,
                instructions=model.system_prompt,
                turns=turns,
                tools=list(tools.values()),
                pace=services.pace,
            )
            self._step = ModelStep(provider, request, log, input_tokens)
            reply = await self._step.run(services.lease, self._on_stall)
            if not reply.calls:
                return self._done(reply)
            if len(turn.steps) >= (limit := config().max_tool_rounds):
                raise ProviderError(
                    f"The model kept calling tools past the limit of {limit} rounds.", "tool_rounds"
                )
            calls.begin(reply, self._step.usage)
            self._step = None

    async def _tools(self, model: Model) -> Mapping[str, Tool]:
        try:
            return await self._services.toolboxes.for_model(model, guest=self._log.session.guest)
        except ImproperlyConfigured as error:
            logger.error("session=%s %s", self._log.session.id, error)
            message = f"The tools of the model {model.name} cannot be loaded. `manage.py check` says why."
            raise ProviderError(message, "model_setup") from None

    def _done(self, reply: Reply) -> Done:
        if not self._log.settled().fold.answer.text.strip():
            raise ProviderError(*WHY_EMPTY.get(reply.finish.reason, ENDED_EMPTY))
        if reply.finish.extra is not None:
            self.last_note = Note(ends_step=True, step_extra=reply.finish.extra)
        return Done(reply.finish.reason)
