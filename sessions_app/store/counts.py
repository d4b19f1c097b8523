"""What a user, or some guests, are using now: the queries behind limits.py."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models import F, Func, IntegerField, Q, QuerySet

from ..models import LIVE, GuestSession, OpenStream, Session, UsageRecord
from ..protocol.phases import Phase
from .prepared import prepared

# With each comes a `key`: a user's is their primary key, and a browser's or a network's is its mark.
Whose = Literal["user", "browser", "network", "guests"]


def marked(whose: Whose, key: Any) -> Q:
    return Q((whose, key)) if whose in ("browser", "network") else Q()


def _paid_by(whose: Whose, key: Any) -> Q:
    """For sessions and for usage records, which have the same primary key."""
    if whose == "user":
        return Q(owner=key, guest=False)
    guests, some = Q(owner=None, guest=True), marked(whose, key)
    return guests & Q(pk__in=GuestSession.objects.filter(some).values("pk")) if some else guests


@prepared
def running(whose: Whose, *, key: Any) -> QuerySet[Any, tuple[UUID]]:
    live = Session.objects.filter(LIVE, _paid_by(whose, key), background=False)
    return live.exclude(phase=Phase.WAITING).values_list("id")


@prepared
def nth_latest_start(whose: Whose, n: int, *, key: Any, since: datetime) -> QuerySet[Any, tuple[datetime]]:
    live = Session.objects.filter(LIVE, _paid_by(whose, key), created_at__gt=since, background=False)
    # Usage records, because deleting a conversation must not reset the count.
    ended = UsageRecord.objects.filter(_paid_by(whose, key), started_at__gt=since, background=False)
    starts = live.values_list("created_at").union(ended.values_list("started_at"), all=True)
    return starts.order_by("-created_at")[n - 1 : n]


@prepared
def tokens(whose: Whose, *, key: Any, but: UUID, since: datetime, until: datetime) -> QuerySet[Any, Any]:
    """Two sums: what is set aside for the live sessions, and what the ended ones have used."""
    live = Session.objects.filter(LIVE, _paid_by(whose, key), created_at__gte=since, created_at__lt=until)
    ended = UsageRecord.objects.filter(_paid_by(whose, key), started_at__gte=since, started_at__lt=until)
    set_aside = live.exclude(id=but).values_list(Func("tokens", function="SUM"))
    used = ended.values_list(Func(F("input_tokens") + F("output_tokens"), function="SUM"))
    return set_aside.union(used, all=True)


@prepared
def streams(whose: Whose, guest_feed: bool, *, key: Any) -> QuerySet[Any, tuple[int]]:
    theirs = Q(owner=key) if whose == "user" else Q(marked(whose, key), owner=None, guest_feed=guest_feed)
    return OpenStream.objects.filter(theirs).values_list(
        Func("id", function="COUNT", output_field=IntegerField())
    )
