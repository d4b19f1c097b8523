"""What follows from a browser's signing in or out, on whichever page of the site it does so."""

from typing import Any

from ..runtime.from_threads import hint
from ..store import conversations, files
from .callers import GUEST_LIST, GUEST_SECRET, GUEST_STARTED, guest_marks


def adopt_guests_conversations(request: Any, user: Any, **_: object) -> None:
    """Only those that this browser started: a link lets any guest write, but makes no owner."""
    session = getattr(request, "session", {})
    session.pop(GUEST_LIST, None)
    if GUEST_SECRET in session:
        files.adopt(guest_marks(request).browser, user)
    if started := session.pop(GUEST_STARTED, None):
        conversations.adopt(started, user)


def tell_pages_of_sign_out(user: Any, **_: object) -> None:
    if user:
        hint("signed_out", user.pk)
