"""Finding a response in its session's log. These read the database, so they run on a request's thread."""

import contextlib
import re
from uuid import UUID

from ....errors import NotFound, Refusal
from ....models import Session
from ....store import access, log, shared
from ....store.access import Caller
from .encoder import ResponseEncoder, id_of

RESUME_EVENTS = 1000  # a reader who resumes is seldom further behind
RESPONSE_ID = re.compile(r"resp_([0-9a-f]{32})(?:_([1-9][0-9]{0,9}))?")


def to_stream(caller: Caller, response_id: str, starting_after: int = -1) -> ResponseEncoder:
    """The response's encoder, no further on than that sequence number."""
    session, after = locate(caller, response_id)
    if session.pruned:
        raise Refusal(410, "pruned", "This response's events were pruned. Retrieve it without `stream`.")
    encoder = None
    if starting_after > RESUME_EVENTS and (extent := log.extent(session.id)):
        encoder = _shared(session, after, until=extent.last_id - RESUME_EVENTS)
    if not encoder or encoder.over or encoder.sequence_number > starting_after:
        encoder = _at_start(session, after)
    encoder.starting_after = starting_after
    return encoder


def so_far(caller: Caller, response_id: str) -> ResponseEncoder:
    """The response's encoder, muted, after all of it that is in the log."""
    session, after = locate(caller, response_id)
    if session.pruned:
        encoder = _muted(ResponseEncoder(session, log.answer_of(session), after))
    else:
        encoder = _shared(session, after)
    # A step's calls are committed together, so a whole log never ends between them.
    if encoder.waiting and not encoder.over:
        encoder.pause()
    return encoder


def asking(caller: Caller, session_id: UUID, call_id: str) -> ResponseEncoder:
    """`so_far` of the session's response that ended by asking about this call, or else of its last."""
    encoder = so_far(caller, id_of(session_id))
    while encoder.waiting and call_id not in [call.id for call in encoder.asked]:
        encoder = so_far(caller, id_of(session_id, encoder.cursor))
    return encoder


def locate(caller: Caller, response_id: str) -> tuple[Session, int]:
    if match := RESPONSE_ID.fullmatch(response_id):
        with contextlib.suppress(NotFound):
            return access.session(caller, UUID(match[1])), int(match[2] or 0)
    raise NotFound("response")


def _at_start(session: Session, after: int) -> ResponseEncoder:
    """Not yet begun. A response can begin only where an earlier one of its session has ended."""
    encoder = ResponseEncoder(session)
    while encoder.after < after:
        earlier = _advanced(session, encoder, None)
        if not earlier.waiting or earlier.cursor > after:
            raise NotFound("response")
        encoder = earlier.successor()
    return encoder


def _shared(session: Session, after: int, until: int | None = None) -> ResponseEncoder:
    return _advanced(session, _at_start(session, after), until)


def _advanced(session: Session, fresh: ResponseEncoder, until: int | None) -> ResponseEncoder:
    """A muted encoder of the same response, at the end of the log or at `until`.

    All readers advance the same two: one at the end for retrieves, and one a little behind it for resumes.
    """
    with shared.reading((session.id, fresh.after, until is None), lambda: fresh) as reading:
        reading.size = reading.size or len(session.prompt) + len(session.answer)  # the encoder keeps the row
        encoder = _muted(reading.state)
        for page in log.pages(session.id, encoder.cursor):
            records = [record for record in page if until is None or record.id <= until]
            if encoder.over or not records:
                break
            reading.count(records)
            encoder.apply(records)
        return encoder.copy_for(session)


def _muted(encoder: ResponseEncoder) -> ResponseEncoder:
    encoder.mute()
    encoder.begin()
    return encoder
