"""Removing what was deleted."""

from ..models import LIVE, Conversation, Session
from . import db

CONVERSATIONS_AT_ONCE = 10


def purge_hidden() -> bool:
    """Purge some deleted conversations whose sessions have ended, and say whether any are left."""
    hidden = Conversation.objects.filter(hidden=True)
    for conversation_id in hidden.values_list("id", flat=True)[:CONVERSATIONS_AT_ONCE]:
        with db.transaction():
            if not Session.objects.filter(LIVE, conversation=conversation_id).exists():
                hidden.filter(id=conversation_id).delete()
    return hidden.exists()
