"""Continue: a new session says again what a cut answer had, and its model goes on from the last words."""

from uuid import UUID

import msgspec

from ...errors import RunFailure
from ...models import Session
from ...protocol.answer import Answer, Part, ReasoningPart, TextPart, ToolPart, decode_answer
from ...protocol.events import Note, ReasoningDelta, TextDelta, ToolResult, ToolStart
from ...store import db
from ...store.open_log import OpenLog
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
        for part in parts:
            _copy(operations.log, part, notes.get(int(part.first_event_id)))

    await operations.operation("retelling").perform(copy)
    return opening


def _copy(log: OpenLog, part: Part, note: Note | None) -> None:
    if isinstance(part, TextPart):
        log.say(TextDelta(part.text))
    elif isinstance(part, ReasoningPart):
        log.say(ReasoningDelta(part.text))
    elif isinstance(part, ToolPart) and part.status not in ("awaiting_approval", "running"):
        call_id, note = new_call_id(), note and msgspec.structs.replace(note, worker="", claimed_at=0)
        log.append(ToolStart(call_id, part.name, part.input), note)
        log.append(ToolResult(call_id, part.status, part.output or "", part.decided_by, part.undecided))


def _saved(session_id: UUID) -> tuple[Answer, dict[int, Note]]:
    if not (row := Session.objects.filter(id=session_id).values_list("answer", "notes").first()):
        raise RunFailure("The answer to continue was deleted.", "not_found")
    return decode_answer(row[0]), msgspec.json.decode(row[1], type=dict[int, Note])
