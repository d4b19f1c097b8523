"""Volume, endings, latency and cost over a period, by model, assistant, scope and user."""

from collections import Counter
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern

from ..models import LIVE, UsageRecord
from ..protocol.phases import Phase
from ..store.recording import undeleted_sessions
from . import finding, people, statistics
from .base import NOTHING, ReadOnlyAdmin, duration, ending_badge, money, page_links
from .plots import Plot, Series
from .statistics import PERIODS, Latencies, Step, percentile

FILTERS = ("model", "assistant", "scope", "user")
ROWS_A_PAGE = 15
MODEL_COLOURS = 5  # the rest share one


class OverviewAdmin(ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if url.name == "sessions_app_usagerecord_changelist"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        chosen = {name: finding.typed_text(request.GET.get(name)) for name in ("period", *FILTERS)}
        chosen["period"] = chosen["period"] if chosen["period"] in PERIODS else "week"
        period = PERIODS[chosen["period"]]
        records, live = UsageRecord.objects.all(), undeleted_sessions().filter(LIVE)
        for name in filter(chosen.get, FILTERS):
            records = finding.narrowed(records, name, chosen[name])
            live = finding.narrowed(live, name, chosen[name])
        starts = period.starts()
        steps, latencies = statistics.steps(records, starts)
        recent = records.filter(started_at__gte=starts[0])
        models = list(statistics.sums(recent, "model"))
        labels = [start.strftime(period.tick_format) for start in starts]
        return self.page(
            request,
            "usagerecord/overview",
            title="Overview",
            original=period.label,
            periods=PERIODS,
            chosen=chosen,
            choices={"model": finding.model_names(), "assistant": finding.assistant_names()},
            filters={name: chosen[name] for name in FILTERS},
            matched=_matched(chosen["user"]),
            figures=_figures(live, models, latencies) | _feedback(steps),
            plots=_plots(labels, steps, [row["model"] for row in models]),
            models=[_row(row, row["model"], models[0], latencies[row["model"]]) for row in models],
            tables=[table for by in FILTERS[1:] if (table := _table(request, recent, by))],
            endings=_endings(steps),
        )


def _matched(typed: str) -> str:
    """A remark, unless the typed name is one user's own."""
    if typed in ("", people.GUEST, people.NO_USER):
        return ""
    names = sorted(str(user.get_username()) for user in people.named(typed))
    if not names:
        return f"No user has the name or email “{typed}”."
    return "" if names == [typed] else f"These are the figures of {' and '.join(names)}."


def _figures(
    live: finding.Sessions, models: list[dict[str, Any]], latencies: dict[str, Latencies]
) -> dict[str, str]:
    def total(name: str) -> Any:
        return sum(row[name] for row in models)

    first_token = [ms for each in latencies.values() for ms in each.first_token]
    return {
        "Live now": f"{live.count():,}",
        "Of those, queued": f"{live.filter(phase=Phase.QUEUED).count():,}",
        "Sessions": f"{total('sessions'):,}",
        "Failed": f"{total('failed') / (total('sessions') or 1):.1%}",
        "First token, median": duration(percentile(first_token, 50)),
        "First token, p95": duration(percentile(first_token, 95)),
        "Tokens": f"{total('input') + total('output'):,}",
        "Cost": money(total("spent")),
    }


def _feedback(steps: list[Step]) -> dict[str, str]:
    ratings = sum((step.ratings for step in steps), Counter[str]())
    share = f"{ratings['up'] / ratings.total():.1%}" if ratings else NOTHING
    return {"Rated": f"{ratings.total():,}", "Of those, up": share}


def _endings(steps: list[Step]) -> list[tuple[str, str, str]]:
    counts = Counter[str]()  # by what is shown: several reasons are all just "completed"
    for step in steps:
        for (phase, reason), count in step.endings.items():
            counts[ending_badge(phase, reason)] += count
    return [(badge, f"{count:,}", f"{count / counts.total():.1%}") for badge, count in counts.most_common()]


def _plots(labels: list[str], steps: list[Step], models: list[str]) -> list[Plot]:
    def ended(phase: str) -> Series:
        counts = [sum(n for (each, _), n in step.endings.items() if each == phase) for step in steps]
        return Series(phase, phase, counts)

    def spread(measure: str) -> list[Series]:
        return [
            Series(name, colour, [percentile(getattr(step.latencies, measure), percent) for step in steps])
            for name, colour, percent in (("median", "series-0", 50), ("p95", "series-1", 95))
        ]

    groups = {name: [name] for name in models[:MODEL_COLOURS]}
    groups |= {"(others)": models[MODEL_COLOURS:]} if models[MODEL_COLOURS:] else {}
    cost = [
        Series(name, f"series-{index}", [sum(step.cost.get(each, 0) for each in group) for step in steps])
        for index, (name, group) in enumerate(groups.items())
    ]
    phases = [ended(phase) for phase in ("completed", "cancelled", "failed")]
    ratings = [
        Series(rating, colour, [step.ratings[rating] for step in steps])
        for rating, colour in finding.RATINGS.items()
    ]
    counted = "{:,.10g}".format
    return [
        Plot("Sessions by ending", labels, phases, counted, stacked=True),
        Plot("Cost by model", labels, cost, money, stacked=True),
        Plot("Time to first token", labels, spread("first_token"), duration, stacked=False),
        Plot("Duration", labels, spread("duration"), duration, stacked=False),
        Plot("Feedback", labels, ratings, counted, stacked=True),
    ]


def _table(request: HttpRequest, records: QuerySet[UsageRecord], by: str) -> dict[str, Any] | None:
    """A page of the sums by assistant, scope or user. None where the site has no assistants or scopes."""
    sums = list(statistics.sums(records, *(("owner", "guest") if by == "user" else (by,))))
    if not sums or (by != "user" and not any(row[by] for row in sums)):
        return None
    page = Paginator(sums, ROWS_A_PAGE).get_page(request.GET.get(f"{by}s"))
    if by == "user":
        users = get_user_model()._base_manager.in_bulk(
            [row["owner"] for row in page if row["owner"] is not None]
        )
        names = [people.name_of(users.get(row["owner"]), row["owner"], row["guest"]) for row in page]
    else:
        names = [row[by] or finding.NONE for row in page]
    rows = [_row(row, name, sums[0]) for row, name in zip(page, names, strict=True)]
    return {"by": by, "rows": rows, "pages": page_links(request, page, f"{by}s")}


def _row(
    row: dict[str, Any], name: str, largest: dict[str, Any], latencies: Latencies | None = None
) -> dict[str, Any]:
    measure = "spent" if largest["spent"] else "output"  # without prices, tokens stand in
    cells = [f"{row['sessions']:,}", f"{row['failed'] / (row['sessions'] or 1):.1%}"]
    if latencies is not None:
        cells += [duration(percentile(latencies.first_token, percent)) for percent in (50, 95)]
    cells += [f"{row['input']:,}", f"{row['output']:,}", money(row["spent"])]
    return {"name": name, "cells": cells, "share": f"{row[measure] / (largest[measure] or 1):.1%}"}
