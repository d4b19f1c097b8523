"""What a run's code or a `PRODUCER` may add to an answer besides text, outside any call."""

from typing import Any

import msgspec
from asgiref.sync import sync_to_async
from django.core.files import File

from ...protocol import events
from ...protocol.cards import CARD, PROGRESS
from ...protocol.events import Data
from ...protocol.sources import Source
from ...store.open_log import OpenLog
from ...tools.output import Card, Extras, ToolOutput, extras_of, handed_over
from . import extras
from .operations import Operation, Operations
from .values import as_json

Extra = Source | Card | File  # type: ignore[type-arg]


def checked_data(data: Data) -> Data:
    if not (isinstance(data.name, str) and isinstance(data.data_id, str)):
        raise TypeError("The name and the id of Data must be strings.")
    if data.data_id.startswith((CARD, PROGRESS)):
        raise TypeError(f"The id of Data may not begin with {CARD} or {PROGRESS}, which are Unbroken's own.")
    return Data(data.name, data.data_id, as_json(data.value))


async def read(extra: Any) -> Extras:
    """A file is stored on a thread, and a card's values may run queries."""
    if isinstance(extra, Source):
        return extras_of(ToolOutput(sources=[extra]))
    if isinstance(extra, Card):
        return await sync_to_async(extras_of)(ToolOutput(card=extra))
    return Extras(files=[await sync_to_async(handed_over)(extra)])


def add(operations: Operations, operation: Operation, given: Extras) -> str | None:
    """Returns a source's number."""
    log = operations.log
    operations.check_size(len(msgspec.json.encode(given)))
    if given.card:
        extras.show_card(log, f"{operation.number}.{log.settled().fold.last_id}", given.card)
    for file in given.files:
        if operation.is_new or not _was_given(file, log, operation):
            log.append(file)
    return next(iter(extras.cite(log, given.sources)), None)


def _was_given(file: events.File, log: OpenLog, operation: Operation) -> bool:
    """By the worker that ran this operation before. A file cannot be withdrawn, so that one stays."""
    return any(
        (each.name, each.size, each.tool_call_id) == (file.name, file.size, "")
        and int(each.first_event_id) > operation.began.after
        for each in log.progress.fold.answer.output_files
    )


def withdraw_cards_of(log: OpenLog, operation: Operation) -> None:
    """It is about to run again, and will show them again."""
    for datum in list(log.progress.fold.answer.data):
        if datum.data_id.startswith(f"{CARD}{operation.number}."):
            log.append(Data(datum.name, datum.data_id, None))
