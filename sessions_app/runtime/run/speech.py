"""`run.say` and `run.emit`, and which text in the log belongs to which operation."""

import asyncio

import msgspec

from ...protocol.events import Data, Delta, Output, ReasoningDelta, Recovered, Settled, TextDelta
from ...protocol.fold import Prose, TextPart
from ...protocol.journal import Began, Ended, Spoke
from ...store.open_log import OpenLog
from .operations import Operation, Operations, enclosing
from .values import as_json

Emitted = Delta | Data | Output


async def emit(operations: Operations, event: Emitted) -> None:
    event = _checked(event)
    if outer := enclosing.get():
        return await _emit_within(operations, outer, event)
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


async def _emit_within(operations: Operations, outer: Operation, event: Emitted) -> None:
    """A step's own text streams at once, and is withdrawn if the step is run again."""
    log = operations.log
    if outer.over:
        raise RuntimeError(f"This {outer.kind} has ended, so it can say no more.")
    if isinstance(event, Delta) and event.delta and await outer.take_floor():
        settle(log)
        log.remember(Spoke(outer.number, log.progress.fold.last_id))
    operations.leave_if_stopping()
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
        case Data(str(name), str(data_id), value):
            return Data(name, data_id, as_json(value))
        case Output(value):
            return Output(as_json(value))
    kind = type(event).__name__
    raise TypeError(f"A run emits a TextDelta or ReasoningDelta of text, Data or Output; not this {kind}.")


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
    began = [spoke.after for _, spoke in log.progress.journal.all(Spoke) if spoke.of == operation.number]
    if began and prose_after(log, began[-1]):
        log.append(Recovered(str(began[-1])))


def reply_was_cut(log: OpenLog) -> bool:
    """Whether a model was in the middle of its text. If so, its seam says whether that text stays."""
    journal = log.progress.journal
    ended = {ending.of for _, ending in journal.all(Ended)}
    replies = (began for number, began in journal.all(Began) if began.kind == "reply" and number not in ended)
    return any(prose_after(log, began.after) for began in replies)
