"""Reading one page of the list of sessions."""

from uuid import UUID

from django.contrib.admin.views.main import ORDER_VAR, ChangeList
from django.db.models import F, OuterRef, Prefetch
from django.db.models.functions import Left
from django.http import HttpRequest

from ..models import Session, UsageRecord
from ..store import matching

PROMPT_LENGTH = 70
WIDE_COLUMNS = ["prompt", "text", "answer", "notes", "request"]
NEWEST = 2000


class SessionList(ChangeList):
    """Its rows have what the columns show, and none of the wide fields."""

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        if not self.result_count:  # finding that out again may take as long
            self.result_list = self.result_list.none()
        # The ids first, or SQLite would read the columns of every row that it sorts.
        ids = self._page_among_newest() or list(self.result_list.values_list("id", flat=True))
        shown = Session.objects.filter(id__in=ids).order_by(*self.queryset.query.order_by)
        narrow = shown.defer(*WIDE_COLUMNS).prefetch_related(Prefetch("owner", to_attr="sender"))
        self.result_list = narrow.annotate(
            opening=Left("prompt", PROMPT_LENGTH + 1), scope=F("conversation__scope")
        )
        used = UsageRecord.objects.in_bulk(ids)
        for session in self.result_list:
            session.used = used.get(session.id)

    def _page_among_newest(self) -> list[UUID] | None:
        """If a filter keeps much, such as a large scope, this spares sorting all that it keeps."""
        if self.result_count <= NEWEST or ORDER_VAR in self.params:
            return None
        # By the time alone: with the id too, SQLite would sort the whole table and not read the index.
        times = Session.objects.order_by("-created_at").values_list("created_at", flat=True)
        if not (edge := times[NEWEST:].first()):
            return None
        newest_first = Session.objects.order_by("-created_at", "-id")
        kept = matching.any_row(self.queryset.filter(id=OuterRef("id")))
        ids = newest_first.filter(kept, created_at__gt=edge).values_list("id", flat=True)
        end = self.page_num * self.list_per_page
        page = list(ids[end - self.list_per_page : end])
        return page if len(page) == self.list_per_page else None
