"""Conversations as other front ends know them: by ids of their own, and as one list of messages."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

from ..models import Conversation, Decision, Session
from ..protocol.fold import Answer
from ..protocol.phases import Phase
from . import access, log
from .access import Caller


class Link(NamedTuple):
    """A session's place in its conversation."""

    id: UUID
    parent_id: UUID | None
    client_key: str
    phase: str


def by_key(caller: Caller, key: str) -> UUID | None:
    return _if_readable(caller, access.keyed(caller, key).first())


def by_id(caller: Caller, conversation_id: UUID) -> UUID | None:
    return _if_readable(caller, Conversation.objects.filter(id=conversation_id).first())


def by_session(caller: Caller, session_id: UUID) -> UUID | None:
    return _if_readable(caller, access.conversation_of(session_id))


def _if_readable(caller: Caller, found: Conversation | None) -> UUID | None:
    return found.id if found and access.may(caller, "read", found) else None


def links(conversation_id: UUID) -> list[Link]:
    """Oldest first."""
    sessions = Session.objects.filter(conversation=conversation_id).order_by("number")
    return [Link(*row) for row in sessions.values_list(*Link._fields)]


def answers(session_ids: Sequence[UUID]) -> Iterator[tuple[Session, Answer]]:
    """One after another, of a conversation that the caller was found to have access to."""
    return ((session, log.answer_of(session)) for session in log.sessions(session_ids))


def answer(caller: Caller, session_id: UUID) -> tuple[Session, Answer]:
    session = access.session(caller, session_id)
    return session, log.answer_of(session)


def waits_for_owner(session_id: UUID, cursor: int, call_ids: Collection[str]) -> bool:
    """Whether nothing will follow the cursor until one of these calls is decided."""
    # In this order, a cancel or a decision is seen either as a row or as the events that it led to.
    return (
        Session.objects.filter(id=session_id, phase__in=[Phase.STREAMING, Phase.WAITING]).exists()
        and not Decision.objects.filter(session=session_id, call_id__in=call_ids).exists()
        and log.extent(session_id) == (cursor, False)
    )
