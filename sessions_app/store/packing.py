"""Putting ended sessions away: their rows go into packs, and their words into the index.

Each step is one short transaction that leaves everything readable, so it may be interrupted anywhere,
and any number of workers may pack at once. All that takes time is done before the transaction.
"""

import logging
import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from datetime import timedelta
from time import monotonic
from uuid import UUID

from django.utils import timezone

from ..errors import Unavailable
from ..models import UNFINISHED, UNPACKED, Conversation, Session, UsageRecord
from . import db, packs, removal, sizes, sql, word_index
from .recording import saved_text
from .shelves import EVENTS, JOURNAL, Shelf
from .word_index import Draft

logger = logging.getLogger(__name__)

AFTER_SECONDS = (
    30  # until then its readers are still catching up, and its user may be typing the next message
)
SESSIONS_AT_ONCE = 16
ROWS_AT_ONCE = 4096
BYTES_AT_ONCE = 2**18
FOLD_LENGTH = 2**18  # a longer fold is not used, because each read of a pack would have to load it
SET_ASIDE_SECONDS = 3600
PLAIN_ENDINGS = ["", "stop", "unknown"]  # nobody searches for these

# One for each session: given a list to join, PostgreSQL expects many rows, and scans the table.
_FIRST_ROWS = "(session_id = %s AND number BETWEEN 1 AND %s)"

_set_aside: dict[UUID, float] = {}  # sessions that could not be packed, each with the time of its next try


class _Overtaken(Exception):
    """Another worker has packed or removed the same, or its conversation has changed."""


def pack_ended(after_seconds: float = AFTER_SECONDS) -> Iterator[None]:
    """Pack all that ended this long ago, the oldest first. The caller pauses between steps."""
    skip = singly = 0
    while batch := _due(after_seconds, skip) or (_due(after_seconds, 0) if skip else []):
        batch, singly = (batch[:1], singly - 1) if singly else (batch, 0)
        try:
            yield from _put_away(batch)
        except _Overtaken:
            skip = SESSIONS_AT_ONCE * random.randrange(32)  # out of the other worker's way
        except Unavailable:
            raise
        except Exception as error:  # rows too damaged to read stay as they are, and must not hold up the rest
            if len(batch) > 1:
                singly = len(batch)
            else:
                _set_aside[batch[0]] = monotonic() + SET_ASIDE_SECONDS
                logger.warning("session=%s Its log could not be packed (%s).", batch[0], type(error).__name__)
        yield


def _due(after_seconds: float, skip: int) -> list[UUID]:
    ended = Session.objects.filter(
        UNPACKED, ended_at__lte=timezone.now() - timedelta(seconds=after_seconds), conversation__hidden=False
    ).exclude(UNFINISHED)
    waiting = [session_id for session_id, until in _set_aside.items() if until > monotonic()]
    oldest = ended.exclude(id__in=waiting).order_by("ended_at").values_list("id", "last_event_id")
    chosen: list[UUID] = []
    rows = 0
    for session_id, length in oldest[skip : skip + SESSIONS_AT_ONCE]:
        if (rows := rows + (length or 0)) > ROWS_AT_ONCE and chosen:
            break
        chosen.append(session_id)
    return next(sizes.session_batches(chosen, BYTES_AT_ONCE), [])


def _put_away(session_ids: Sequence[UUID]) -> Iterator[None]:
    found = Session.objects.filter(id__in=session_ids, packed=False).select_related("conversation")
    sessions = list(found.defer("notes", "request", "conversation__data").order_by("ended_at"))
    if len(sessions) < len(session_ids):
        raise _Overtaken
    # A fold that differs from its session's text is damaged. Nothing may depend on it, and the text stays.
    sound = {each.id: each.answer for each in sessions if saved_text(each) == each.text}
    folds = {key: fold for key, fold in sound.items() if len(fold) <= FOLD_LENGTH and fold}
    for shelf in (EVENTS, JOURNAL):
        while _pack_some(shelf, session_ids, folds):
            yield
    drafts: list[Draft] = []
    for draft in _drafts(sessions):
        if sum(len(entry.words) for entry, _ in drafts) > word_index.WORDS_AT_ONCE:
            with db.transaction(word_index.LOCK):
                _index(sessions, drafts)
            drafts = []
            yield
        drafts.append(draft)
    with db.transaction(word_index.LOCK):
        _index(sessions, drafts)
        Session.objects.filter(id__in=sound).update(packed=True, text="")
        Session.objects.filter(id__in=set(session_ids) - set(sound)).update(packed=True)


def _pack_some(shelf: Shelf, session_ids: Sequence[UUID], folds: dict[UUID, str]) -> bool:
    """Move each session's first rows into a pack, and say whether there were any."""
    new = []
    for session_id, page in shelf.loose(dict.fromkeys(session_ids, 0), ROWS_AT_ONCE).items():
        rows = _up_to_a_gap(page)
        fold = folds.get(session_id, "")
        place = {"session_id": session_id, "number": rows[-1][0], "length": len(rows)}
        new.append(shelf.pack_model(**place, uses_fold=bool(fold), data=packs.pack(rows, fold)))
    if not new:
        return False
    delete = f"DELETE FROM {shelf.table} WHERE {' OR '.join([_FIRST_ROWS] * len(new))}"
    ranges = [value for pack in new for value in (pack.session_id.hex, pack.number)]
    with db.transaction(removal.LOCK):
        if sql.execute(delete, *ranges) != sum(pack.length for pack in new):
            raise _Overtaken
        shelf.pack_model._default_manager.bulk_create(new)
    return True


def _up_to_a_gap(rows: list[packs.Row]) -> list[packs.Row]:
    return rows[: bisect(range(len(rows)), rows[0][0], key=lambda index: rows[index][0] - index)]


def _drafts(sessions: Sequence[Session]) -> Iterator[Draft]:
    used = UsageRecord.objects.filter(session_id__in=[session.id for session in sessions])
    reasons = dict(used.exclude(reason__in=PLAIN_ENDINGS).values_list("session_id", "reason"))
    for session in sessions:
        conversation, sender = session.conversation, word_index.label("sender", session.owner_id)
        labels = [sender, session.model, session.assistant, reasons.get(session.id, "")]
        yield from word_index.drafts(
            conversation, session.number, f"{session.prompt}\n{session.text}", labels
        )
        opening = " ".join(session.prompt[: word_index.RUN_LENGTH].split())
        if session.number == 1 and not opening.startswith(conversation.title):
            yield from word_index.drafts(conversation, word_index.TITLE, conversation.title)


def _index(sessions: Sequence[Session], drafts: Sequence[Draft]) -> None:
    before = {
        (each.conversation_id, each.conversation.owner_id, each.conversation.title) for each in sessions
    }
    present = Conversation.objects.filter(id__in=[each.conversation_id for each in sessions], hidden=False)
    if set(present.values_list("id", "owner", "title")) != before:
        raise _Overtaken
    word_index.add(drafts)
