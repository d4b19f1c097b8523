"""One reply of a model as an operation: its text goes to the log, and its calls to the journal."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from ...conf import Model, config
from ...protocol.answer import ReasoningPart
from ...protocol.events import (
    Delta,
    Error,
    Fallback,
    HistoryTrimmed,
    Recovered,
    Resumed,
    TextDelta,
    Usage,
)
from ...protocol.sources import safe
from ...protocol.text import byte_length, clean, clean_json
from ..asking import Asking, Reply, ask
from ..asking.earlier import Cut
from ..services import Services
from . import charges, extras, speech
from .operations import Operation, Operations


async def reply(
    operations: Operations,
    services: Services,
    asking: Callable[[int], Awaitable[Asking]],
    silent: bool = False,
    opening: str = "",
) -> Reply:
    """`asking` gets the id of the last event before the reply, and is not called for a stored reply.

    A `silent` reply's text is returned but not shown. `opening` is text from which the model is to go on.
    """
    operation, log = operations.operation("reply", "silent" if silent else ""), operations.log

    async def take_floor() -> None:
        await operation.take_floor()
        if operation.is_new:
            speech.settle(log)

    async def get() -> Any:
        if opening and operation.is_new:
            log.say(TextDelta(opening))
        listener = _Listener(operations, operation, silent, opening)
        listener.show("retrying", None)  # the worker before may have been waiting
        got = await ask(await asking(operation.began.after), listener, services)
        if got.finish.sources:  # only now, so that a reply which is withdrawn leaves none behind
            said = "" if silent else listener.said
            extras.cite_reported(log, [*map(safe, got.finish.sources)], got.finish.cited_from, said)
            got.finish = msgspec.structs.replace(got.finish, sources=[])
        # Text that is in the log is not stored a second time.
        got.text, length = (listener.said, 0) if silent else ("", len(listener.said))
        return {"reply": clean_json(msgspec.to_builtins(got)), "length": length}

    stored = await operation.perform(get, before=take_floor)
    got = msgspec.convert(stored["reply"], Reply)
    if stored["length"]:
        got.text = speech.text_after(log, operation.began.after)[: stored["length"]]
    return got


class _Listener:
    """Writes a reply to the log as it comes, and tells the asking code what the log already has."""

    def __init__(self, operations: Operations, operation: Operation, silent: bool, opening: str) -> None:
        self._operations = operations
        self._log = operations.log
        self._after = operation.began.after
        self._unshown: list[str] | None = [] if silent else None
        self._unshown_bytes = 0
        self._charge = 0
        self.session_id = self._log.session.id
        self.silent = silent
        self.retold = bool(opening) and self.said == opening
        self.check_size = operations.check_size

    @property
    def said(self) -> str:
        if self._unshown is None:
            return speech.text_after(self._log, self._after)
        return clean("".join(self._unshown))

    @property
    def thought(self) -> str:
        parts = speech.prose_after(self._log, self._after)
        return "".join(part.text for part in parts if isinstance(part, ReasoningPart))

    @property
    def answered_by(self) -> str | None:
        return self._log.progress.fold.answer.answered_by

    @property
    def source_count(self) -> int:
        return len(self._log.progress.fold.answer.sources)

    @property
    def cut(self) -> Cut:
        answer = self._log.progress.fold.answer
        return Cut(answer.omitted_turns, answer.summary or "")

    def say(self, delta: Delta) -> Awaitable[None]:
        if self._unshown is not None and isinstance(delta, TextDelta):
            return self._hold(self._unshown, delta.delta)
        return self._operations.say(delta)

    async def _hold(self, unshown: list[str], text: str) -> None:
        unshown.append(text)
        self._unshown_bytes += byte_length(text)
        self.check_size(self._unshown_bytes)

    def resume(self) -> None:
        self._log.append(Resumed())

    def withdraw(self) -> None:
        if self._unshown:
            self._unshown.clear()
        if speech.prose_after(self._log, self._after):
            self._log.append(Recovered(str(self._after)))

    def fall_back(self, model: Model) -> None:
        if self.answered_by != model.name:
            self._log.append(Fallback(model.name))

    def trimmed(self, cut: Cut) -> None:
        if cut != self.cut:
            self._log.append(HistoryTrimmed(cut.turns, cut.summary))

    def show(self, name: str, value: Any) -> None:
        extras.show(self._log, name, value)

    async def begin_request(self, model: Model, input_tokens: int) -> None:
        log = self._log
        # Results are stored before a model acts on them. An answer's first request need not wait.
        if log.progress.fold.last_id > 1:
            await log.committed()
        await charges.reserve(log, input_tokens)
        await self._operations.lease.until_fresh()
        self._operations.leave_if_stopping()
        self._charge = charges.open_charge(log, model, input_tokens)

    def end_request(self, usage: Usage | None) -> None:
        charges.close_charge(self._log, self._charge, usage)


def stalled(operations: Operations) -> None:
    operations.stop(Error(f"The model made no progress for {config().stall_seconds:g} s.", "stalled"))
