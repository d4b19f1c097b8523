"""Prometheus metrics. They come from the database, so any worker answers for all of them."""

from collections.abc import Iterator
from itertools import accumulate

from django.db.models import Count, Q
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.urls import path
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from ..conf import config
from ..errors import Refusal
from ..models import LIVE, OpenStream, Session, Worker
from ..protocol.phases import LIVE_PHASES, Phase
from ..store import leases, tallies
from ..store.access import Caller
from .endpoint import endpoint
from .routes import SLOW, on

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A tally's name: its metric, help, labels beside the model, and the series that exist from the start.
COUNTERS = {
    "ended": (
        "unbroken_sessions_ended",
        "Sessions that have ended.",
        ["phase", "reason"],
        [f"{Phase.COMPLETED} stop", f"{Phase.CANCELLED} "],
    ),
    "tokens": ("unbroken_tokens", "Tokens of ended sessions.", ["direction"], ["input", "output"]),
    "cost": ("unbroken_cost", "Cost of ended sessions, in the currency of the prices.", [], [""]),
    "recoveries": ("unbroken_recoveries", "Resumptions and recoveries of ended sessions.", [], [""]),
}
HISTOGRAMS = {
    "first_token": "Time from a session's start to its first token.",
    "duration": "Time from a session's start to its end, without waits for approvals.",
}


class _Database(Collector):
    def __init__(self, with_workers: bool) -> None:
        self._with_workers = with_workers

    def collect(self) -> Iterator[Metric]:
        yield from _session_gauges()
        yield from _worker_gauges() if self._with_workers else ()
        totals = tallies.totals()
        models = sorted({*config().offered_models, *(model for model, _, _ in totals)})
        yield from _counters(totals, models)
        yield from _histograms(totals, models)


def _session_gauges() -> Iterator[Metric]:
    live = Session.objects.filter(LIVE).aggregate(
        unclaimed=Count("id", filter=Q(free=True) & ~Q(phase=Phase.QUEUED)),  # those wait by design
        **{str(phase): Count("id", filter=Q(phase=phase)) for phase in LIVE_PHASES},
    )
    unclaimed = live.pop("unclaimed")
    yield _gauge("unbroken_sessions_live", "Sessions that have not ended.", "phase", live)
    yield GaugeMetricFamily("unbroken_sessions_unclaimed", "Sessions that need a worker.", unclaimed)


def _worker_gauges() -> Iterator[Metric]:
    silent = Q(heartbeat_at__lt=Now() - leases.length())
    workers = Worker.objects.aggregate(
        ready=Count("id", filter=~silent & Q(draining=False)),
        stopping=Count("id", filter=~silent & Q(draining=True)),
        silent=Count("id", filter=silent),
    )
    workers["draining"] = workers.pop("stopping")
    yield _gauge("unbroken_workers", "Workers that hold a lease.", "state", workers)
    if config().max_streams_per_user:  # without the limit, nothing counts them
        yield GaugeMetricFamily("unbroken_streams_open", "Open streams.", OpenStream.objects.count())


def _gauge(name: str, help_text: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(name, help_text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _counters(totals: dict[tallies.Key, float], models: list[str]) -> Iterator[Metric]:
    for tally, (name, help_text, labels, from_start) in COUNTERS.items():
        counter = CounterMetricFamily(name, help_text, labels=["model", *labels])
        series = {(model, tally, label): 0.0 for model in models for label in from_start} | totals
        for (model, each, label), value in sorted(series.items()):
            if each == tally:
                counter.add_metric([model, *label.split(" ", 1)[: len(labels)]], value)
        yield counter


def _histograms(totals: dict[tallies.Key, float], models: list[str]) -> Iterator[Metric]:
    for tally, help_text in HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"unbroken_{tally}_seconds", help_text, labels=["model"])
        bounds = tallies.BUCKETS[tally]
        for model in models:
            counts = accumulate(totals.get((model, tally, bound), 0) for bound in bounds)
            buckets = list(zip(bounds, counts, strict=True))
            histogram.add_metric([model], buckets, totals.get((model, tally, "sum"), 0))
        yield histogram


@on(SLOW)
def scrape(request: HttpRequest, caller: Caller) -> HttpResponse:
    if not caller.user:
        raise Refusal(401, "unauthenticated", "Metrics need a staff user's sign-in or API token.")
    if not getattr(caller.user, "is_staff", False):
        raise Refusal(403, "staff_only", "Metrics are for staff.")
    if not caller.user.has_perm("sessions_app.view_usagerecord"):
        advice = "`manage.py create_token USER --metrics` grants it"
        raise Refusal(403, "staff_only", f"Metrics need the permission view_usagerecord: {advice}.")
    while tallies.add():
        pass
    text = generate_latest(_Database(caller.user.has_perm("sessions_app.view_worker")))
    return HttpResponse(text, CONTENT_TYPE, headers={"Cache-Control": "no-store"})


urlpatterns = [path("metrics", endpoint(GET=scrape), name="metrics")]
