"""Volume, endings, latency and cost over a period, by model and by user."""

from collections import Counter
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern

from ..models import LIVE, Session, UsageRecord
from ..protocol.text import clean
from . import finding, statistics
from .base import ReadOnlyAdmin, duration, ending_badge, money, user_name
from .plots import Plot, Series
from .statistics import PERIODS, Latencies, Step, percentile

MOST_USERS = 15
MODEL_COLOURS = 5  # the rest share one


class OverviewAdmin(ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if url.name == "sessions_app_usagerecord_changelist"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        chosen = {name: clean(request.GET.get(name, "")).strip() for name in ("period", "model", "user")}
        chosen["period"] = chosen["period"] if chosen["period"] in PERIODS else "week"
        period = PERIODS[chosen["period"]]
        records = (
            UsageRecord.objects.filter(model=chosen["model"])
            if chosen["model"]
            else UsageRecord.objects.all()
        )
        records = finding.of_user(records, chosen["user"]) if chosen["user"] else records
        starts = period.starts()
        steps, latencies = statistics.steps(records, starts)
        recent = records.filter(started_at__gte=starts[0])
        models = list(statistics.sums(recent, "model"))
        labels = [start.strftime(period.tick_format) for start in starts]
        endings = sum((step.endings for step in steps), Counter[tuple[str, str]]())
        return self.page(
            request,
            "usagerecord/overview",
            title="Overview",
            original=period.label,
            periods=PERIODS,
            chosen=chosen,
            figures=_figures(models, latencies),
            plots=_plots(labels, steps, [row["model"] for row in models]),
            models=[_row(row, row["model"], models, latencies.get(row["model"])) for row in models],
            users=_users(recent),
            endings=[
                (ending_badge(phase, reason), f"{count:,}", f"{count / endings.total():.1%}")
                for (phase, reason), count in endings.most_common()
            ],
        )


def _figures(models: list[dict[str, Any]], latencies: dict[str, Latencies]) -> dict[str, str]:
    def total(name: str) -> Any:
        return sum(row[name] for row in models)

    first_token = [ms for each in latencies.values() for ms in each.first_token]
    return {
        "Live now": f"{Session.objects.filter(LIVE).count():,}",
        "Sessions": f"{total('sessions'):,}",
        "Failed": f"{total('failed') / (total('sessions') or 1):.1%}",
        "First token, median": duration(percentile(first_token, 50)),
        "First token, p95": duration(percentile(first_token, 95)),
        "Tokens": f"{total('input') + total('output'):,}",
        "Cost": money(total("spent")),
    }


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
    return [
        Plot("Sessions by ending", labels, phases, lambda count: f"{count:,.10g}", stacked=True),
        Plot("Cost by model", labels, cost, money, stacked=True),
        Plot("Time to first token", labels, spread("first_token"), duration, stacked=False),
        Plot("Duration", labels, spread("duration"), duration, stacked=False),
    ]


def _users(records: QuerySet[UsageRecord]) -> list[dict[str, Any]]:
    rows = list(statistics.sums(records, "owner")[:MOST_USERS])
    users = get_user_model()._base_manager.in_bulk([row["owner"] for row in rows if row["owner"] is not None])
    return [_row(row, user_name(users.get(row["owner"])), rows) for row in rows]


def _row(
    row: dict[str, Any], name: str, among: list[dict[str, Any]], latencies: Latencies | None = None
) -> dict[str, Any]:
    measure = "spent" if among[0]["spent"] else "output"  # without prices, tokens stand in
    cells = [f"{row['sessions']:,}", f"{row['failed'] / row['sessions']:.1%}"]
    if latencies:
        cells += [duration(percentile(latencies.first_token, percent)) for percent in (50, 95)]
    cells += [f"{row['input']:,}", f"{row['output']:,}", money(row["spent"])]
    return {"name": name, "cells": cells, "share": f"{row[measure] / (among[0][measure] or 1):.1%}"}
