from typing import Any

from django.contrib import admin
from django.db.models import Count, DurationField, ExpressionWrapper, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Now
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from ..conf import config
from ..models import OpenStream, Session, Worker
from ..store import leases
from .base import ReadOnlyAdmin, badge, duration, may


def _count(rows: QuerySet[Any]) -> Coalesce:
    own = rows.filter(worker=OuterRef("id")).values("worker")
    return Coalesce(Subquery(own.annotate(count=Count("*")).values("count")), 0)


class WorkerAdmin(ReadOnlyAdmin):
    list_display_links = None
    ordering = ["name"]

    def get_list_display(self, request: HttpRequest) -> list[str]:
        held = "sessions_linked" if may(request, "view_session") else "sessions_held"
        return ["name", "state", "heartbeat", "started_at", held, "open_streams"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return self.get_list_display(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Worker]:
        return Worker.objects.annotate(
            silence=ExpressionWrapper(Now() - F("heartbeat_at"), DurationField()),  # by the lease's clock
            held=_count(Session.objects.all()),
            open=_count(OpenStream.objects.all()),
        )

    def state(self, worker: Any) -> str:
        if worker.silence > leases.length():
            return badge("failed", "silent")
        return badge("waiting", "draining") if worker.draining else badge("completed", "ready")

    @admin.display(description="last heartbeat")
    def heartbeat(self, worker: Any) -> str:
        return f"{duration(max(0, worker.silence.total_seconds() * 1000))} ago"

    def sessions_held(self, worker: Any) -> int:
        return int(worker.held)

    @admin.display(description="sessions held")
    def sessions_linked(self, worker: Any) -> str:
        sessions = reverse("admin:sessions_app_session_changelist", current_app=self.admin_site.name)
        return format_html('<a href="{}?worker={}">{}</a>', sessions, worker.id, worker.held)

    def open_streams(self, worker: Any) -> int | None:
        return worker.open if config().max_streams_per_user else None  # only the limit counts them
