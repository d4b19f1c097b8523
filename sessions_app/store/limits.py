"""Each caller's limits, counted in the database so that they hold across workers.

All guests together have the limits of one user, and each guest has a share of those: see guests.py.
"""

import math
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Sum
from django.utils import timezone

from ..conf import config
from ..errors import Refusal
from ..models import GuestSession, OpenStream, Session, StoredFile
from ..protocol.text import byte_length, estimate_tokens
from . import counts, db, sql
from .access import Caller, OwnerId
from .guests import Marks, day_of
from .intake import NewSession
from .prepared import first, owner_key

RETRY_SECONDS = 2  # where nobody can say when there will be room
# Into how many parts the guests' limits are cut, for one browser and for one network. Tokens get smaller
# shares, because those that are spent do not come back until midnight.
PARTS = (4, 2)
TOKEN_PARTS = (10, 4)


class _Share(NamedTuple):
    """One limit, and whose use counts toward it."""

    whose: counts.Whose
    most: int
    key: Any = None

    @property
    def is_own(self) -> bool:
        return self.whose in ("user", "browser")

    @property
    def who(self) -> str:
        return {"network": "Guests on your network", "guests": "Guests"}.get(self.whose, "You")

    def refusal(
        self, code: str, message: str, wait: int | None = RETRY_SECONDS, status: int = 429
    ) -> Refusal:
        advice = {
            "user": "",
            "browser": " Sign in for a higher limit.",
            "network": " They share this limit; sign in to have your own.",
            "guests": " All guests share this limit; sign in to have your own.",
        }
        refusal = Refusal(status, code, message + advice[self.whose], wait)
        refusal.shared_by = "" if self.is_own else self.whose
        return refusal


def _shares(owner_id: OwnerId, marks: Marks | None, limit: int, parts: tuple[int, int]) -> Iterator[_Share]:
    """The narrowest first, so that a refusal blames others only if the caller is within their own."""
    if not limit:
        return
    if owner_id is not None:
        yield _Share("user", limit, owner_key(owner_id))
        return
    if marks:
        own, networks = (math.ceil(limit / part) for part in parts)
        yield _Share("browser", own, marks.browser)
        # However small the limit, one guest must leave room for their neighbours.
        yield _Share("network", max(networks, own + 1), marks.network)
    yield _Share("guests", limit)


def lock_name(owner_id: OwnerId, limit: str) -> str:
    return f"unbroken {limit} {owner_id}"


def admit(new: NewSession, replaced: Collection[UUID]) -> int:
    """Refuse a session, or count it. Returns the tokens that are set aside for its prompt.

    Call this under the caller's lock, in the transaction that stores the session and stops `replaced`.
    """
    limits, now, caller = config(), timezone.now(), new.ask.caller
    if caller.owner_id is None and not new.guest:  # the site's own work
        return 0
    if not new.ask.background:
        for share in _shares(caller.owner_id, caller.marks, limits.max_active_per_user, PARTS):
            _check_active(share, replaced)
        for share in _shares(caller.owner_id, caller.marks, limits.max_starts_per_minute, PARTS):
            _check_starts(share, now)
    budget = _budget(caller.owner_id)
    tokens = estimate_tokens(byte_length(new.request.text)) if budget else 0
    for share in _shares(caller.owner_id, caller.marks, budget, TOKEN_PARTS):
        _check_tokens(share, new.ask.id, day_of(now), 0, tokens, "This message needs")
    if caller.marks:
        sql.insert(GuestSession(session_id=new.ask.id, started_at=now, **caller.marks._asdict()))
    return tokens


def has_budget(session: Session) -> bool:
    """Whether `reserve` has anything to do. This needs no database."""
    return (session.owner_id is not None or session.guest) and bool(_budget(session.owner_id))


def reserve(session: Session, spent: int, needed: int) -> None:
    """Before a model request: set its estimated input aside, or raise a `Refusal` that says why not.

    `spent` is what the session's earlier requests used. It all counts toward the day when it began.
    """
    with db.transaction(lock_name(session.owner_id, "starts")):
        for share in _shares(session.owner_id, marks_of(session), _budget(session.owner_id), TOKEN_PARTS):
            what = "With the conversation so far, the next request to the model needs"
            _check_tokens(share, session.id, day_of(session.created_at), spent, needed, what)
        sql.update(Session, {"id": session.id}, tokens=spent + needed)


def marks_of(session: Session) -> Marks | None:
    row = session.guest and GuestSession.objects.filter(pk=session.id).values_list(*Marks._fields).first()
    return Marks(*row) if row else None


def admit_file(caller: Caller, weight: int) -> None:
    """Call this under the caller's lock, in the transaction that stores the file's row."""
    if caller.site:
        return
    kept = StoredFile.objects.filter(owner=caller.owner_id, guest=not caller.user)
    kept = kept.exclude(expires_at__lte=timezone.now())
    for share in _shares(caller.owner_id, caller.marks, config().max_stored_bytes_per_user, TOKEN_PARTS):
        theirs = kept.filter(counts.marked(share.whose, share.key))
        if theirs.aggregate(sum=Sum("weight", default=0))["sum"] + weight > share.most:
            advice = " Delete a conversation that has files." if share.is_own else ""
            message = f"{share.who} have no room for this file (the limit is {share.most:,} bytes).{advice}"
            raise share.refusal("file_quota", message, None, 413)


def _budget(owner_id: OwnerId) -> int:
    limits = config()
    budgets = [limits.max_tokens_per_day, limits.max_guest_tokens_per_day if owner_id is None else 0]
    return min(filter(None, budgets), default=0)


def _check_active(share: _Share, replaced: Collection[UUID]) -> None:
    if sum(key not in replaced for (key,) in counts.running(share.whose, key=share.key)) >= share.most:
        advice = "Wait for one, or stop it." if share.is_own else "Try again when one has ended."
        message = f"{share.who} have too many answers running (the limit is {share.most}). {advice}"
        raise share.refusal("too_many_active", message)


def _check_starts(share: _Share, now: datetime) -> None:
    since = now - timedelta(minutes=1)
    if oldest := first(counts.nth_latest_start(share.whose, share.most, key=share.key, since=since)):
        wait = math.ceil((oldest[0] - since).total_seconds())
        message = f"{share.who} are sending too fast (the limit is {share.most} a minute)."
        raise share.refusal("too_many_starts", f"{message} Try again in {wait} s.", wait)


def _check_tokens(share: _Share, session_id: UUID, day: datetime, spent: int, needed: int, what: str) -> None:
    whose = {"network": " for guests on your network", "guests": " for guests"}.get(share.whose, "")
    allowance, need = f"allowance of {share.most:,} tokens{whose}", f"{what} about {needed:,} tokens"
    if needed > share.most:
        message = f"{need}, more than a whole day's {allowance}. Send less, or begin a new conversation."
        raise share.refusal("token_budget", message, None, 413)
    renewal = day + timedelta(days=1)
    taken = counts.tokens(share.whose, key=share.key, but=session_id, since=day, until=renewal)
    left = share.most - sum(tokens or 0 for (tokens,) in taken) - spent
    if needed > left:
        wait = max(1, math.ceil((renewal - timezone.now()).total_seconds()))
        cause = f"{need}, and only {left:,} are left of today's {allowance}."
        cause = cause if left > 0 else f"Today's {allowance} is used up."
        raise share.refusal("token_budget", f"{cause} It renews in {math.ceil(wait / 3600)} h.", wait)


def open_stream(
    stream_id: UUID, worker_id: UUID, caller: Caller, closed: Collection[UUID], feed: bool
) -> None:
    """A guest's feeds are counted apart, and have no total: idle pages must keep no answer from anyone."""
    apart = feed and not caller.user
    shares = _shares(caller.owner_id, caller.marks, config().max_streams_per_user, PARTS)
    with db.transaction(lock_name(caller.owner_id, "streams")):
        close_streams(closed)
        counted = (share for share in shares if share.whose != "guests" or not apart)
        full = next((share for share in counted if _count_streams(share, apart) >= share.most), None)
        if not full:
            marks = caller.marks._asdict() if caller.marks else {}
            sql.insert(OpenStream(stream_id, worker_id, caller.owner_id, guest_feed=apart, **marks))
    if full:
        advice = "Close a tab." if full.is_own else "Try again when one is closed."
        what = "pages" if apart else "answers"
        message = f"{full.who} have too many {what} open (the limit is {full.most}). {advice}"
        raise full.refusal("too_many_streams", message)


def _count_streams(share: _Share, guest_feed: bool) -> int:
    return counts.streams(share.whose, guest_feed, key=share.key)[0][0]


def close_streams(stream_ids: Collection[UUID]) -> None:
    sql.delete(OpenStream, stream_ids)
