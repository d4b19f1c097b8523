"""Listing, renaming and deleting conversations."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone

from ..errors import BadRequest, NotFound
from ..models import LIVE, Conversation, Session
from ..protocol.text import clean
from . import access, db, decisions, matching, word_index

PAGE_SIZE = 30
MOST_SCANNED = 1000  # for one page, among conversations of which the caller may read only some
TITLE_LIMIT = 200
QUERY_LIMIT = 500
MOST_WORDS = 8
EPOCH = datetime(1970, 1, 1, tzinfo=UTC if settings.USE_TZ else None)
MICROSECOND = timedelta(microseconds=1)


class Page(NamedTuple):
    conversations: list[Conversation]  # each with `live_phase`: its running session's, or None
    next: str | None  # the `before` of the page after it


def page(listing: access.Listing, query: str = "", before: str = "") -> Page:
    """Those that hold every word of the query, the most recently active first.

    Paged by position, so that new activity repeats no row.
    """
    among, sessions = listing.candidates, Session.objects.filter(conversation=OuterRef("id"))
    if len(query) > QUERY_LIMIT:
        raise BadRequest(f"A search may have at most {QUERY_LIMIT} characters.")
    if before:
        at, last_id = _position(before)
        among = among.filter(Q(updated_at__lt=at) | Q(id__lt=last_id), updated_at__lte=at)
    running = sessions.filter(LIVE).order_by("number").values("phase")[:1]
    newest_first = among.annotate(live_phase=Subquery(running)).order_by("-updated_at", "-id")
    words = _words(query, MOST_WORDS)
    rows = matching.conversations(listing, newest_first, words, PAGE_SIZE + 1)
    shown = list(filter(listing.readable, rows))
    if len(shown) <= PAGE_SIZE < len(rows):
        rows = matching.conversations(listing, newest_first, words, MOST_SCANNED)
        shown = list(islice(filter(listing.readable, rows), PAGE_SIZE + 1))
    if len(shown) <= PAGE_SIZE and len(rows) < MOST_SCANNED:
        return Page(shown, None)
    last = shown[PAGE_SIZE - 1] if len(shown) > PAGE_SIZE else rows[-1]
    return Page(shown[:PAGE_SIZE], f"{(last.updated_at - EPOCH) // MICROSECOND}_{last.id}")


def _words(text: str, most: int = 0) -> list[str]:
    """If there are more than `most`, the rest stay together as the last."""
    return clean(text).replace("\ufeff", "").strip().split(maxsplit=most - 1)


def _position(before: str) -> tuple[datetime, UUID]:
    try:
        microseconds, last_id = before.split("_")
        return EPOCH + int(microseconds) * MICROSECOND, UUID(last_id)
    except ValueError, OverflowError:
        raise BadRequest("before must be the `next` of an earlier page.") from None


def rename(conversation: Conversation, title: str) -> Conversation:
    title = " ".join(_words(title))
    if not 0 < len(title) <= TITLE_LIMIT:
        raise BadRequest(f"title must have 1 to {TITLE_LIMIT} characters.")
    conversation.title, conversation.updated_at = title, timezone.now()
    present = Conversation.objects.filter(id=conversation.id, hidden=False)
    with db.transaction(word_index.LOCK):
        if not present.update(title=title, titled=True, updated_at=conversation.updated_at):
            raise NotFound("conversation")
        word_index.retitle(conversation.id)
    return conversation


def adopt(conversation_ids: Sequence[str], user: Any) -> None:
    """Give those of them that are a guest's to the user."""
    theirs = Conversation.objects.filter(id__in=conversation_ids, guest=True)
    with db.transaction(word_index.LOCK):
        word_index.hand_over(theirs, None, user.pk)
        # A foreign client's key was chosen among guests, and the user may have the same one.
        theirs.update(owner=user, guest=False, client_key="", updated_at=timezone.now())


def hide(conversation_id: UUID, by: str = "") -> None:
    """Hide the conversation and cancel its sessions. A worker purges it once they have ended."""
    with db.transaction():
        Conversation.objects.filter(id=conversation_id).update(
            hidden=True, client_key="", updated_at=timezone.now()
        )
        for session_id in Session.objects.filter(LIVE, conversation=conversation_id).values_list(
            "id", flat=True
        ):
            decisions.cancel(session_id, by)
