"""`run.say` and `run.emit`, and which text in the log belongs to which operation."""

import asyncio
from functools import partial

import msgspec

from ...protocol.events import Data, Delta, Output, ReasoningDelta, Recovered, Settled, TextDelta
from ...protocol.fold import Prose, TextPart
from ...protocol.journal import Began, Ended, Spoke
from ...protocol.sources import Source
from ...store.open_log import OpenLog
from . import emitted
from .emitted import Extra
from .operations import Operation, Operations, enclosing
from .values import as_json

Emitted = Delta | Data | Output


async def emit(operations: Operations, event: Emitted | Extra) -> str | None:
    if isinstance(event, Extra):
        return await _emit_extra(operations, event)
    event = _checked(event)
    if outer := enclosing.get():
        await _emit_within(operations, outer, event)
        return None
    if isinstance(event, Delta) and not event.delta:
        return None
    # Matched by its type alone, so that a deploy which rewords a text breaks no running answer.
    operation = operations.operation("emit", event.type)

    async def append() -> None:
        # Never waits, so the event and the operation's ending are in one commit.
        _append(operations, event)

    await operation.perform(append, before=operation.take_floor if isinstance(event, Delta) else None)
    if operations.log.full:
        await operations.log.committed()
    return None


async def _emit_extra(operations: Operations, extra: Extra) -> str | None:
    if outer := enclosing.get():
        return await add_extra(operations, outer, extra)
    operation = operations.operation("emit", "source" if isinstance(extra, Source) else "extra")
    number: str | None = await operation.perform(partial(add_extra, operations, operation, extra))
    return number


async def add_extra(operations: Operations, operation: Operation, extra: Extra) -> str | None:
    """Nothing waits after the append, so an `emit` ends in the same commit."""
    given = await emitted.read(extra)
    if not given.sources:  # it has a place between the texts
        await _begin_to_speak(operations, operation)
        settle(operations.log)
    _require_running(operations, operation)
    return emitted.add(operations, operation, given)


async def _begin_to_speak(operations: Operations, operation: Operation) -> None:
    _require_running(operations, operation)
    if await operation.take_floor():
        settle(operations.log)
        operations.log.remember(Spoke(operation.number, operations.log.progress.fold.last_id))


def _require_running(operations: Operations, operation: Operation) -> None:
    if operation.over:
        raise RuntimeError(f"This {operation.kind} has ended, so it can say no more.")
    operations.leave_if_stopping()


async def _emit_within(operations: Operations, outer: Operation, event: Emitted) -> None:
    """A step's own text streams at once, and is withdrawn if the step is run again."""
    log = operations.log
    if isinstance(event, Delta) and event.delta:
        await _begin_to_speak(operations, outer)
    _require_running(operations, outer)
    _append(operations, event)
    # A step may say things in a loop that awaits nothing else, and other answers must get their turn.
    await (log.committed() if log.full else asyncio.sleep(0))


def _append(operations: Operations, event: Emitted) -> None:
    operations.check_size(
        len(msgspec.json.encode(event)) if not isinstance(event, Delta) else len(event.delta)
    )
    if not isinstance(event, Delta):
        operations.log.append(event)
    elif event.delta:
        operations.log.say(event)


def _checked(event: object) -> Emitted:
    match event:
        case TextDelta(str()) | ReasoningDelta(str()):
            return event
        case Data():
            return emitted.checked_data(event)
        case Output(value):
            return Output(as_json(value))
    kind = type(event).__name__
    raise TypeError(f"A run emits a delta of text, a Source, Card, File, Data or Output; not this {kind}.")


def settle(log: OpenLog) -> None:
    """End the growing text, so that what follows can be withdrawn without it."""
    if log.settled().fold.growing:
        log.append(Settled())


def prose_after(log: OpenLog, event_id: int) -> list[Prose]:
    parts = []
    for part in reversed(log.settled().fold.answer.parts):
        if int(part.first_event_id) <= event_id:
            break
        parts.append(part)
    return [part for part in reversed(parts) if isinstance(part, Prose)]


def text_after(log: OpenLog, event_id: int) -> str:
    return "".join(part.text for part in prose_after(log, event_id) if isinstance(part, TextPart))


def withdraw_text_of(log: OpenLog, operation: Operation) -> None:
    emitted.withdraw_cards_of(log, operation)
    began = [spoke.after for _, spoke in log.progress.journal.all(Spoke) if spoke.of == operation.number]
    if began and prose_after(log, began[-1]):
        log.append(Recovered(str(began[-1])))


def reply_was_cut(log: OpenLog) -> bool:
    """Whether a model was in the middle of its text. If so, its seam says whether that text stays."""
    journal = log.progress.journal
    ended = {ending.of for _, ending in journal.all(Ended)}
    replies = (began for number, began in journal.all(Began) if began.kind == "reply" and number not in ended)
    return any(prose_after(log, began.after) for began in replies)
