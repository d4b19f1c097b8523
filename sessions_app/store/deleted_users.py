"""What becomes of a deleted user's rows.

The project's own transaction only puts them out of reach, because on SQLite every answer waits for it.
A worker then purges the conversations, and takes the user's id off all that stays.
"""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q

from ..models import LIVE, UNFINISHED, Conversation, DeletedUser, Session, UsageRecord
from . import db, decisions, files, limits, removal
from .removal import Removed

RECORDS_AT_ONCE = 1000


def forget_user(instance: Any, **_: object) -> None:
    """Receives a user's `pre_delete`."""
    owner = instance.pk
    conversations = Conversation.objects.filter(owner=owner)
    with db.transaction(limits.lock_name(owner, "starts")):
        # The conversations before their sessions, as in a commit, or the two could deadlock.
        conversations.update(hidden=True, client_key="")
        theirs = Session.objects.filter(LIVE, Q(owner=owner) | Q(conversation__owner=owner))
        for session_id in theirs.order_by("id").values_list("id", flat=True):
            decisions.cancel(session_id)
        conversations.update(owner=None)
        files.forget_owner(owner)
        DeletedUser.objects.create(owner_id=owner)


def anonymise() -> Iterator[Removed]:
    """What they sent in a colleague's conversation stays, and their usage still counts for its scope."""
    for deleted in DeletedUser.objects.all():
        # A later user may have the same primary key, if that is a name.
        sent = Session.objects.filter(owner=deleted.owner_id, created_at__lte=deleted.at)
        used = UsageRecord.objects.filter(owner=deleted.owner_id, started_at__lte=deleted.at)
        for batch in removal.batches(sent.filter(conversation__hidden=False).exclude(UNFINISHED)):
            with db.transaction(removal.LOCK):
                batch.update(owner=None)
            yield Removed()
        all_ended = not sent.exists()  # asked first, because each ending adds a usage record
        while records := list(used.values_list("pk", flat=True)[:RECORDS_AT_ONCE]):
            with db.transaction(removal.LOCK):
                UsageRecord.objects.filter(pk__in=records).update(owner=None)
            yield Removed()
        if all_ended:
            with db.transaction(removal.LOCK):
                deleted.delete()
