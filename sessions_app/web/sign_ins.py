"""What follows from a browser's signing in or out, on whichever page of the site it does so."""

from typing import Any

from django.utils import timezone

from ..models import Conversation
from ..runtime.from_threads import hint
from .callers import GUEST_LIST, GUEST_STARTED


def adopt_guests_conversations(request: Any, user: Any, **_: object) -> None:
    """Only those that this browser started: a link lets any guest write, but makes no owner."""
    session = getattr(request, "session", {})
    session.pop(GUEST_LIST, None)
    if started := session.pop(GUEST_STARTED, None):
        # A foreign client's key was chosen among guests, and the user may have the same one.
        Conversation.objects.filter(id__in=started, guest=True).update(
            owner=user, guest=False, client_key="", updated_at=timezone.now()
        )


def tell_pages_of_sign_out(user: Any, **_: object) -> None:
    if user:
        hint("signed_out", user.pk)
