"""Finding a response in its session's log. These read the database, so they run on its threads."""

import contextlib
import re
from uuid import UUID

from ....errors import NotFound, Refusal
from ....models import Session
from ....protocol.events import Record
from ....store import access, log
from ....store.access import Caller
from .encoder import ResponseEncoder

RESPONSE_ID = re.compile(r"resp_([0-9a-f]{32})(?:_([1-9][0-9]{0,9}))?")


def at_start(caller: Caller, response_id: str) -> ResponseEncoder:
    """The response's encoder, not yet begun."""
    session, after = locate(caller, response_id)
    if session.pruned:
        raise Refusal(410, "pruned", "This response's events were pruned. Retrieve it without `stream`.")
    return _skip_to(session, after, _records(session) if after else [])


def so_far(caller: Caller, response_id: str) -> ResponseEncoder:
    """The response's encoder, muted, after all of it that is in the log."""
    session, after = locate(caller, response_id)
    if session.pruned:
        encoder, records = ResponseEncoder(session, log.answer_of(session), after), []
    else:
        encoder = _skip_to(session, after, records := _records(session))
    _run(encoder, records)
    return encoder


def locate(caller: Caller, response_id: str) -> tuple[Session, int]:
    if match := RESPONSE_ID.fullmatch(response_id):
        with contextlib.suppress(NotFound):
            return access.session(caller, UUID(match[1])), int(match[2] or 0)
    raise NotFound("response")


def _records(session: Session) -> list[Record]:
    return [entry.record for entry in log.entries(session.id)]


def _skip_to(session: Session, after: int, records: list[Record]) -> ResponseEncoder:
    encoder = ResponseEncoder(session)
    while encoder.after < after:
        _run(encoder, records)
        if not encoder.waiting or encoder.cursor > after:
            raise NotFound("response")
        encoder = encoder.successor()
    return encoder


def _run(encoder: ResponseEncoder, records: list[Record]) -> None:
    encoder.mute()
    encoder.begin()
    encoder.apply(records[encoder.cursor :])
    # A step's calls are committed together, so a whole log never ends between them.
    if encoder.waiting and not encoder.over:
        encoder.pause()
