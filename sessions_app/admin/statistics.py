"""Sums and percentiles of the usage records in a period."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from ..models import OF_SESSION, RATED, UsageRecord
from ..store.recording import undeleted_sessions


class Period(NamedTuple):
    label: str
    step: timedelta
    steps: int
    tick_format: str

    def starts(self) -> list[datetime]:
        """Of each hour or day in the local time zone, up to the present one."""
        now = timezone.localtime() if settings.USE_TZ else timezone.now()
        last = now.replace(minute=0, second=0, microsecond=0)
        if self.step == DAY:
            return [last.replace(hour=0) - DAY * back for back in reversed(range(self.steps))]
        # Through timestamps, because an hour on the wall clock may be skipped or repeated.
        hours = [last.timestamp() - 3600 * back for back in reversed(range(self.steps))]
        return [datetime.fromtimestamp(hour, now.tzinfo) for hour in hours]


DAY = timedelta(days=1)
PERIODS = {
    "day": Period("24 hours", timedelta(hours=1), 24, "%H:00"),
    "week": Period("7 days", DAY, 7, "%b %d"),
    "month": Period("30 days", DAY, 30, "%b %d"),
    "quarter": Period("90 days", DAY, 90, "%b %d"),
}


@dataclass
class Latencies:
    first_token: list[int] = field(default_factory=list)
    duration: list[int] = field(default_factory=list)


@dataclass
class Step:
    start: datetime
    endings: Counter[tuple[str, str]] = field(default_factory=Counter)  # by phase and reason
    cost: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by model
    latencies: Latencies = field(default_factory=Latencies)
    ratings: Counter[str] = field(default_factory=Counter)


def percentile(values: list[int], percent: int) -> int | None:
    """By nearest rank. It sorts the list in place, so that the next call costs little."""
    values.sort()
    return values[-(-len(values) * percent // 100) - 1] if values else None


def steps(records: QuerySet[UsageRecord], starts: list[datetime]) -> tuple[list[Step], dict[str, Latencies]]:
    """Each step of the period, and each model's latencies over all of it."""
    found, by_model = [], defaultdict[str, Latencies](Latencies)
    # A range of the index for each step: truncating dates in SQL would call back into Python on SQLite.
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        found.append(step := Step(start))
        within = records.filter(Q(started_at__gte=start), Q(started_at__lt=end) if end else Q())
        rows = within.values_list("model", "phase", "reason", "cost", "first_token_ms", "duration_ms")
        for model, phase, reason, cost, first_token_ms, duration_ms in rows:
            step.cost[model] += cost
            if not phase:  # a title's
                continue
            step.endings[phase, reason] += 1
            for latencies in (step.latencies, by_model[model]):
                latencies.duration.append(duration_ms)
                if first_token_ms is not None:
                    latencies.first_token.append(first_token_ms)
    for rating, started_at in _ratings(records, starts[0]):
        found[bisect_right(starts, started_at) - 1].ratings[rating] += 1
    return found, by_model


def _ratings(records: QuerySet[UsageRecord], since: datetime) -> QuerySet[Any, tuple[str, datetime]]:
    """Of these records' sessions. Unlike its usage, a session's feedback is deleted with it."""
    rated = undeleted_sessions().filter(RATED, created_at__gte=since)
    return rated.filter(Exists(records.filter(pk=OuterRef("id")))).values_list("rating", "created_at")


def sums(records: QuerySet[UsageRecord], *by: str) -> QuerySet[Any]:
    """The most costly first."""
    grouped: QuerySet[Any] = records.values(*by).annotate(
        sessions=Count("phase", filter=OF_SESSION),
        failed=Count("phase", filter=Q(phase="failed")),
        input=Sum("input_tokens"),
        output=Sum("output_tokens"),
        spent=Sum("cost"),
    )
    return grouped.order_by("-spent", "-output", *by)
