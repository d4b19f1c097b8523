"""What an assistant's hooks and its `answer` are given."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from msgspec import UNSET

from ... import assistants
from ...assistants import Assistant
from ...assistants.base import SiteAssistant
from ...conf import Model, config
from ...errors import CallFailed, Interrupted, RunFailure
from ...protocol.events import Done, Error, FinishReason, InputResult, Note, Output, Resumed, TextDelta
from ...protocol.journal import Began, Instructions
from ...protocol.text import clean
from ...protocol.transcript import Turn, turn_of
from ...store import db, files, gate
from ...store.history import history
from ...tools import Tool, ToolContext, tool_of
from ...tools.front_end import with_front_end
from ...tools.toolbox import Toolbox
from ..asking import Asking, Branch, Reply
from ..services import Services
from . import extras, producer, questions, replies, retelling, speech, steps, tool_loop
from .calls import Calls, Wanted, digest
from .emitted import Extra
from .host import Host
from .operations import Operations
from .values import Misfit, Shape, as_json
lazy from .. import agents  # it needs an extra


class Run:
    """The code of an answer is run again from its start by each worker that takes its session.

    Each finished `step`, `call`, `ask`, `say`, `emit` and `generate` then returns what it stored.
    """

    def __init__(self, assistant: Assistant, operations: Operations, services: Services) -> None:
        session = operations.log.session
        self.assistant = assistant
        self.session_id: UUID = session.id
        self.conversation_id: UUID = session.conversation_id
        self.scope: str = session.conversation.scope
        self.background: bool = session.background
        self.prompt: str = session.asked.text
        self.files = files.openable(session.asked.files)
        self.context: Any = session.asked.context
        self.model_name: str = session.model
        # Set before the assistant's code is called.
        self.user: Any = None  # None for a guest, and for the site's own work
        self.history: list[Turn] = []
        self.model: Model = config().offered_models.get(session.model) or Model(name=session.model)
        self.instructions = ""

        # For Unbroken's own users of a run.
        self.operations = operations
        self.services = services
        self.host = Host(assistant, self, session, services)
        self.calls = Calls(operations, self.host, self._tool_context)
        self.branch = Branch(session)
        self.closing_note: Note | None = None  # to be stored with `done`
        self._log = operations.log
        self._functions: Sequence[Any] = ()
        self._mcp_servers: Sequence[str] = ()
        self._finish_reason: FinishReason = "stop"
        self._checked: Any = UNSET  # the latest result that was checked against the assistant's `output`

    @property
    def subject(self) -> Any:
        return self._log.session.conversation.subject

    @property
    def text(self) -> str:
        """All that the log has said so far."""
        return self._log.settled().fold.answer.text

    async def step(
        self, name: str, function: Callable[..., Any], /, *args: Any, idempotent: bool = False, **kwargs: Any
    ) -> Any:
        """Run a sync or async function once, and return its result as JSON.

        If a crash cut it short, this raises `Interrupted`, or runs it again if it is `idempotent`.
        """
        return await steps.step(
            self.operations, self.host, name, partial(function, *args, **kwargs), idempotent
        )

    async def call(self, tool: Callable[..., Any] | Tool, /, **arguments: Any) -> Any:
        """Call a tool, with its card and its approval. Raises `CallFailed` unless it returned."""
        found, given = tool_of(tool), as_json(arguments)
        wanted = Wanted(
            found.name, found, given, note=Note(ends_step=True), key=digest(given), keep_value=True
        )
        [outcome] = await self.calls.make([wanted])
        if outcome.status == "interrupted":
            raise Interrupted(f"{found.name}: {outcome.output}")
        if outcome.status != "ok":
            raise CallFailed(found.name, outcome.status, outcome.output)
        return (outcome.output or None) if outcome.value is None else as_json(outcome.value)

    async def ask(self, question: str, type: Any = str) -> Any:
        """Ask the user, and return their answer as this type. Waiting holds no worker."""
        return await questions.ask(self.operations, question, type)

    async def say(self, text: str) -> None:
        await self.emit(TextDelta(text))

    async def emit(self, event: speech.Emitted | Extra) -> str | None:
        """Add to the answer. For a `Source`, returns the number by which the text may cite it."""
        return await speech.emit(self.operations, event)

    async def generate(
        self, instructions: str | None = None, *, tools: Sequence[Any] | None = None, output: Any = UNSET
    ) -> Any:
        """Let the model answer with its tools. Returns its last text, or an instance of the `output` type."""
        if self.model.producer:
            self._finish_reason = await producer.produce(self)
            return self.text
        kind = self.assistant.output if output is UNSET else output
        opening = ""
        if source := self._log.session.asked.continues:
            opening = await retelling.retell(self.operations, source)
        system = self.instructions if instructions is None else instructions
        toolbox = await self.toolbox(tools)
        if toolbox.sources:
            self.operations.leave_if_stopping()
            missing = {"servers": toolbox.missing} if toolbox.missing else None
            extras.show(self._log, "tools_missing", missing)
        system = toolbox.added_to(system)
        if self.assistant.agent is not None:
            result = await agents.answer(self, system, toolbox, kind, opening)
        else:
            shape = None if kind is None else Shape(kind)
            result = await tool_loop.generate(self, system, toolbox, shape, opening)
        if kind is not None and kind is self.assistant.output:
            self._checked = result
        return result

    async def toolbox(self, functions: Sequence[Any] | None = None) -> Toolbox:
        """These functions' tools, or else all of the assistant's."""
        toolboxes, guest = self.services.toolboxes, self._log.session.guest
        with self.operations.preparing():
            if functions is not None:
                return await toolboxes.of(functions, (), guest)
            if isinstance(self.assistant, SiteAssistant):
                return await toolboxes.for_model(self.model, guest)
            own = await toolboxes.of(self._functions, self._mcp_servers, guest)
            return with_front_end(own, self._log.session.asked.front_end.tools)

    async def reply(
        self, asking: Callable[[int], Awaitable[Asking]], silent: bool = False, opening: str = ""
    ) -> Reply:
        reply = await replies.reply(self.operations, self.services, asking, silent, opening)
        if not (silent or reply.calls):
            if self._finish_reason == "stop":  # an answer with a cut part is never called complete
                self._finish_reason = reply.finish.reason
            if reply.finish.extra is not None and not assistants.overrides(self.assistant, "answer"):
                self.closing_note = Note(ends_step=True, step_extra=reply.finish.extra)
        return reply

    async def entry(self, name: str) -> Model:
        """A fallback, through `get_model` too: a tenant's own key must not give way to the site's."""
        if assistants.overrides(self.assistant, "get_model"):
            other = copy.copy(self)
            other.model_name, other.model = name, config().offered_models[name]
            model = await self.host.call(self.assistant.get_model, other)
            if isinstance(model, Model) and model.name != self.model.name:
                return model
        return config().offered_models[name]

    def turn_until(self, event_id: int) -> Turn:
        """This session as a model is told of it."""
        progress = self._log.settled()
        answer = progress.fold.answer
        parts = [part for part in answer.parts if int(part.first_event_id) <= event_id]
        return turn_of(
            self.prompt,
            msgspec.structs.replace(answer, parts=parts),
            progress.notes,
            self.model.name,
            self.files,
        )

    async def load(self) -> None:
        """Read the user and the history, which the host's async code could not read on demand."""
        session = self._log.session
        has_hooks = not isinstance(self.assistant, SiteAssistant)
        if has_hooks:
            self.user = await db.read_patiently(gate.user, session.owner_id)
        if session.parent_id and (has_hooks or self.model.producer or self.model.tools or config().tools):
            self.history = await db.read_long_patiently(history, session)

    async def has_subject(self) -> bool:
        """Load it under `activate`, where it may be all that can be found. False if it was deleted."""
        return not self._log.session.conversation.subject_type or await self.host.call(
            lambda: bool(self.subject)
        )

    async def to_its_end(self, taken_over: bool) -> None:
        """Run the assistant's code, and stop the operations with the answer's ending."""
        self.operations.replay.main_task = asyncio.current_task()
        await self.load()
        if self.user and not self.user.is_active:
            self.operations.end(Error("The user who asked is no longer active.", "user_inactive"))
        async with self.host.active():
            await self._set_up()
            if taken_over:
                self._take_over()
            result = await self.assistant.answer(self)
            await self._conclude(result)
            await self.operations.replay.finish()
        self.operations.stop(Done(self._finish_reason))

    async def _set_up(self) -> None:
        if not await self.has_subject():
            raise RunFailure("What this conversation is about has been deleted.", "subject_deleted")
        self.model = await self.host.hook("get_model")
        if not isinstance(self.model, Model):
            raise TypeError("get_model must return an entry of MODELS, as `super().get_model(run)` does.")
        if (stored := self._log.progress.journal.instructions) is None:
            own = clean(str(await self.host.hook("get_instructions") or ""))
            stored = "\n\n".join(filter(None, [own, *self._log.session.asked.front_end.for_system_prompt]))
            self.operations.leave_if_stopping()
            if stored or assistants.overrides(self.assistant, "get_instructions"):
                self._log.remember(Instructions(stored))
        self.instructions = stored
        self._functions = await self.host.hook("get_tools") or ()
        self._mcp_servers = await self.host.hook("get_mcp_servers") or ()

    def _take_over(self) -> None:
        log = self._log
        self.operations.leave_if_stopping()
        asked_by_the_run = {began.ref for _, began in log.progress.journal.all(Began)}
        for question in log.progress.fold.open_questions:
            if question.request_id not in asked_by_the_run:  # the tool that asked it is gone
                log.append(InputResult(question.request_id, "unanswered"))
        if not (self.model.producer or speech.reply_was_cut(log)):
            log.append(Resumed())

    async def _conclude(self, result: Any) -> None:
        """What `answer` returns is the output: anything but text, or whatever the `output` type takes."""
        if (kind := self.assistant.output) is None:
            if result is None or isinstance(result, str):
                return
        elif result is None and self._checked is not UNSET:
            result = self._checked
        elif result is not self._checked:
            try:
                result = await self.host.call(Shape(kind).fit, result)
            except Misfit as misfit:
                raise RunFailure(f"The answer does not fit its type: {misfit}", "bad_output") from None
        value = as_json(result)

        async def append() -> None:
            if not self.text.strip():  # for the next turn's model, and for clients that know only text
                self._log.say(
                    TextDelta(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
                )
            self._log.append(Output(value))

        await self.operations.operation("output").perform(append)

    def _tool_context(self, user: Any, call_id: str) -> ToolContext:
        return ToolContext(
            user,
            self.session_id,
            self.conversation_id,
            call_id,
            prompt=self.prompt,
            files=self.files,
            history=self.history,
            context=self.context,
            subject=self.subject,
            scope=self.scope,
            ask=partial(questions.ask_from_tool, self.operations),
        )
