"""Checking a log against the protocol's invariants, and against what was saved of it."""

import msgspec

from ..protocol.fold import Fold
from ..protocol.phases import LIVE_PHASES, InvalidLog
from .packs import UNREADABLE
from .recording import Recording


def faults(recording: Recording) -> list[str]:
    try:
        saved = recording.saved_answer
    except (msgspec.DecodeError, TypeError) as error:
        return [f"the saved fold cannot be read ({error})"]
    try:
        answer = saved if recording.pruned else _fold(recording).answer
    except InvalidLog as error:
        return [str(error)]
    row = recording.session
    if not answer:
        return ["the log is pruned, and no fold was saved"]
    if not recording.ended and not recording.pruned:
        # Bare frames do not say whether their session is still running.
        return [] if row.get("phase") in LIVE_PHASES else ["the log has no terminal event"]
    if not row:
        return []
    if not saved:
        return ["the log has ended, but no fold was saved"]
    folded, stored = msgspec.to_builtins(answer), msgspec.to_builtins(saved)
    columns = {"phase": answer.phase, "lastEventId": answer.last_event_id, "text": answer.text}
    return [
        *(f"the saved fold differs from the log in {key}" for key in folded if folded[key] != stored[key]),
        *(f"the session differs from its fold in {key}" for key in columns if columns[key] != row.get(key)),
    ]


def _fold(recording: Recording) -> Fold:
    if not recording.entries:
        raise InvalidLog("the log is empty")
    fold = Fold()
    for record, _, _ in recording.entries:
        try:
            event = record.event
        except msgspec.DecodeError as error:
            raise InvalidLog(f"event {record.id} cannot be read ({error})") from None
        if event.type == UNREADABLE:
            raise InvalidLog(f"event {record.id} could not be read from the database")
        if event.type != record.type:
            raise InvalidLog(f"event {record.id} is '{event.type}', but is stored as '{record.type}'")
        fold.apply(record.id, event)
    return fold
