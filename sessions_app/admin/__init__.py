"""The admin site's pages: sessions with their logs, workers, API tokens and the overview."""

from django.contrib import admin

from ..models import Session, Token, UsageRecord, Worker
from .overview import OverviewAdmin
from .sessions import SessionAdmin
from .tokens import TokenAdmin
from .workers import WorkerAdmin

admin.site.register(Session, SessionAdmin)
admin.site.register(Token, TokenAdmin)
admin.site.register(UsageRecord, OverviewAdmin)
admin.site.register(Worker, WorkerAdmin)

__all__ = ["OverviewAdmin", "SessionAdmin", "TokenAdmin", "WorkerAdmin"]
