"""What a caller may see. Whatever belongs to another is as unknown as what does not exist."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from ..errors import NotFound
from ..models import Conversation, Session
from . import sql

OwnerId = Any  # the user model's primary key, or None for a guest, whose only key is the random id

_OWNER = (
    f"SELECT s.owner_id FROM {sql.table(Session)} s JOIN {sql.table(Conversation)} c"
    " ON c.id = s.conversation_id WHERE s.id = %s AND NOT c.hidden"
)


def parse_id(text: object, what: str = "session") -> UUID:
    try:
        return UUID(str(text))
    except ValueError:
        raise NotFound(what) from None


def optional_id(text: object, what: str) -> UUID | None:
    return None if text is None else parse_id(text, what)


def conversations(owner_id: OwnerId) -> QuerySet[Conversation]:
    return Conversation.objects.filter(owner=owner_id, hidden=False)


def keyed_conversations(owner_id: OwnerId, client_key: str) -> QuerySet[Conversation]:
    """The conversation, if there is one, that a foreign client knows by this key."""
    return conversations(owner_id).filter(client_key=client_key, client_key__gt="")


def sessions(owner_id: OwnerId) -> QuerySet[Session]:
    return Session.objects.filter(owner=owner_id, conversation__hidden=False)


def conversation(owner_id: OwnerId, conversation_id: UUID, lock: bool = False) -> Conversation:
    visible = conversations(owner_id)
    try:
        return (visible.select_for_update(no_key=True) if lock else visible).get(id=conversation_id)
    except Conversation.DoesNotExist:
        raise NotFound("conversation") from None


def session(owner_id: OwnerId, session_id: UUID) -> Session:
    try:
        return sessions(owner_id).get(id=session_id)
    except Session.DoesNotExist:
        raise NotFound from None


def require_session(owner_id: OwnerId, session_id: UUID) -> None:
    if sql.rows(_OWNER, session_id.hex) != [(*sql.stored_values(Session, {"owner_id": owner_id}),)]:
        raise NotFound
