"""Continue: a new session says again what a cut answer had, and its model goes on from the last words."""

from uuid import UUID

import msgspec
from msgspec.structs import replace

from ...errors import RunFailure
from ...models import Session
from ...protocol.answer import (
    Answer,
    FileItem,
    Item,
    Part,
    ReasoningPart,
    SourceItem,
    TextPart,
    ToolPart,
    decode_answer,
    event_of,
)
from ...protocol.cards import CARD, StoredCard
from ...protocol.events import Note, ReasoningDelta, TextDelta, ToolResult, ToolStart
from ...protocol.fold import Fold
from ...store import db
from ...store.open_log import OpenLog
from . import extras
from .calls import new_call_id
from .operations import Operations


async def retell(operations: Operations, source_id: str) -> str:
    """Copy all of the answer but the text that it ended in, and return that text. No tool runs again."""
    answer, notes = await db.read_long_patiently(_saved, UUID(source_id))
    parts, opening = answer.parts, ""
    while parts and isinstance(last := parts[-1], TextPart | ReasoningPart):
        opening = last.text + opening if isinstance(last, TextPart) else opening
        parts.pop()

    async def copy() -> None:
        call_ids = {key: new_call_id() for key in Fold(answer).calls}
        for each in sorted([*parts, *answer.items], key=lambda each: int(each.first_event_id)):
            if isinstance(each, Item):
                _copy_item(operations.log, each, call_ids)
            else:
                _copy(operations.log, each, notes.get(int(each.first_event_id)), call_ids)

    await operations.operation("retelling").perform(copy)
    return opening


def _copy_item(log: OpenLog, item: Item, call_ids: dict[str, str]) -> None:
    """Of the cards and files, only those of calls: the run's code emits its own again."""
    if isinstance(item, SourceItem):
        log.append(event_of(item))
    elif isinstance(item, FileItem):
        if call_id := call_ids.get(item.tool_call_id):
            log.append(event_of(replace(item, tool_call_id=call_id)))
    elif item.data_id.startswith(CARD):
        card = msgspec.convert(item.value, StoredCard)
        if call_id := call_ids.get(card.tool_call_id):
            extras.show_card(log, call_id, replace(card, tool_call_id=call_id))


def _copy(log: OpenLog, part: Part, note: Note | None, call_ids: dict[str, str]) -> None:
    if isinstance(part, TextPart):
        log.say(TextDelta(part.text))
    elif isinstance(part, ReasoningPart):
        log.say(ReasoningDelta(part.text))
    elif isinstance(part, ToolPart) and part.status not in ("awaiting_approval", "running"):
        call_id, note = call_ids[part.tool_call_id], note and replace(note, worker="", claimed_at=0)
        log.append(ToolStart(call_id, part.name, part.input), note)
        result = ToolResult(call_id, part.status, part.output or "", part.decided_by, part.undecided)
        log.append(replace(result, source_ids=part.source_ids))


def _saved(session_id: UUID) -> tuple[Answer, dict[int, Note]]:
    if not (row := Session.objects.filter(id=session_id).values_list("answer", "notes").first()):
        raise RunFailure("The answer to continue was deleted.", "not_found")
    return decode_answer(row[0]), msgspec.json.decode(row[1], type=dict[int, Note])
