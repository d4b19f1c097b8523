"""How a worker finds sessions that need it, and takes them."""

from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet

from ..conf import config
from ..models import GuestSession, Session
from ..protocol.phases import LIVE_PHASES, Phase, Trigger, advance
from . import db, leases, sql
from .leases import LeaseLost
from .prepared import prepared
from .progress import Progress

AT_ONCE = 50

_SESSIONS = sql.table(Session)
# As Django words the condition of the index. SQLite would not see that another wording means the same.
_IS_FREE = "free = 1" if sql.SQLITE else "free"
# A background session in one of these phases takes one of `MAX_BACKGROUND` places when it is claimed.
_NEEDS_A_PLACE = (Phase.QUEUED, Phase.WAITING)


def _free(background: bool, phase: Phase) -> str:
    return (
        f"SELECT * FROM (SELECT id, phase, background, true FROM {_SESSIONS} WHERE {_IS_FREE}"
        f" AND background = {background} AND phase = '{phase}' ORDER BY created_at LIMIT {AT_ONCE}) oldest"
    )


# One probe of an index for each kind, so that a long queue costs nothing and hides no other work.
_NEWS = " UNION ALL ".join(
    [
        f"SELECT id, phase, background, false FROM {_SESSIONS}"
        f" WHERE worker_id = %s AND (decided OR phase = '{Phase.CANCELLING}')",
        *(_free(background, phase) for background in (False, True) for phase in reversed(Phase)),
    ]
)


class Claim(NamedTuple):
    session: Session  # with its conversation
    progress: Progress
    interrupted: bool  # an earlier worker left it in the middle of its work


class Free(NamedTuple):
    id: UUID
    phase: Phase
    background: bool

    @property
    def needs_a_place(self) -> bool:
        return self.background and self.phase in _NEEDS_A_PLACE


class News(NamedTuple):
    """What one poll finds for a worker."""

    cancelled: list[UUID]  # of its own sessions
    decided: list[UUID]  # the same
    free: list[Free]  # people's before background work, and otherwise the oldest first


def news(worker_id: UUID) -> News:
    found = News([], [], [])
    for stored_id, phase, background, free in sql.rows(_NEWS, worker_id.hex):
        session_id = db.as_uuid(stored_id)
        if free:
            found.free.append(Free(session_id, Phase(phase), bool(background)))
        else:
            (found.cancelled if phase == Phase.CANCELLING else found.decided).append(session_id)
    if any(each.needs_a_place for each in found.free) and not _places_left():
        found.free[:] = [each for each in found.free if not each.needs_a_place]
    return found


def acknowledge_decisions(session_ids: Collection[UUID]) -> None:
    """Call this before reading the decisions, so that a later one sets the mark again."""
    with db.transaction():
        unlocked = Session.objects.filter(id__in=session_ids).select_for_update(no_key=True, skip_locked=True)
        Session.objects.filter(id__in=list(unlocked.values_list("id", flat=True))).update(decided=False)


def _places_left() -> int:
    held = Session.objects.filter(worker__isnull=False, background=True)
    orphaned = Session.objects.filter(free=True, background=True, phase=Phase.STREAMING)
    return max(0, config().max_background - held.count() - orphaned.count())


def claim(worker_id: UUID, wanted: Collection[Free]) -> list[Session]:
    """Take those of the sessions that are still free. Each comes back with its phase from before."""
    counted = [each.id for each in wanted if each.needs_a_place]
    with db.transaction("unbroken background" if counted else None):
        leases.fence(worker_id)
        ids = [each.id for each in wanted if not each.needs_a_place] + (counted and counted[: _places_left()])
        free = Session.objects.filter(id__in=ids, free=True, worker=None).only("phase", "epoch")
        sessions = list(free.select_for_update(no_key=True, skip_locked=True))
        for phase in {session.phase for session in sessions}:
            Session.objects.filter(id__in=[each.id for each in sessions if each.phase == phase]).update(
                worker=worker_id,
                epoch=F("epoch") + 1,
                free=False,
                decided=False,
                phase=advance(Phase(phase), Trigger.WORK) if phase in LIVE_PHASES else phase,
            )
    return sorted(sessions, key=lambda session: ids.index(session.id))


def resume(claimed: Session, worker_id: UUID) -> Claim:
    """Read back a session that `claim` returned, with its log."""
    progress = Progress.read(claimed.id)
    # Checked after the read: a worker that froze since its claim may have read its successor's events.
    held = Session.objects.filter(id=claimed.id, worker=worker_id, epoch=claimed.epoch + 1)
    if not (session := held.select_related("conversation").first()):
        raise LeaseLost
    if session.guest:
        marks = GuestSession.objects.filter(pk=session.id).values_list("browser", "network")
        session.guest_marks = marks.first() or ()
    return Claim(session, progress, interrupted=claimed.phase == Phase.STREAMING and claimed.epoch > 0)


def require_held(session: Session) -> None:
    if not _still_held(**_hold_on(session)):
        raise LeaseLost


def release(session: Session) -> None:
    """Let go of an ended session, once its assistant's `finished` has run."""
    if not sql.update(Session, _hold_on(session), worker_id=None):
        raise LeaseLost


def _hold_on(session: Session) -> dict[str, Any]:
    return {"id": session.id, "worker_id": session.worker_id, "epoch": session.epoch}


@prepared
def _still_held(**hold: Any) -> QuerySet[Session, tuple[UUID]]:
    return Session.objects.filter(**hold).values_list("id")


def held(worker_id: UUID) -> list[UUID]:
    return list(Session.objects.filter(worker=worker_id).values_list("id", flat=True))


def drop(worker_id: UUID, session_ids: Collection[UUID]) -> None:
    """Free sessions that the worker holds but no longer runs."""
    with db.transaction():
        leases.free(Session.objects.filter(worker=worker_id, id__in=session_ids), crashed=True)
