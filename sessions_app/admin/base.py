"""What the admin pages share."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import msgspec
from django.contrib import admin, messages
from django.contrib.admin.options import get_content_type_for_model
from django.core.exceptions import PermissionDenied
from django.core.paginator import Page
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from ..protocol.text import clean

ModelAdmin = admin.ModelAdmin[Any] if TYPE_CHECKING else admin.ModelAdmin

NOTHING = "–"


class Admin(ModelAdmin):  # type: ignore[misc,valid-type]
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    empty_value_display = NOTHING

    class Media:
        css = {"all": ["sessions_app/admin/admin.css"]}

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Django would take the change permission too, which here only lets staff stop or revoke.
        return may(request, f"view_{self.opts.model_name}")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        """Django's "Recent actions" also link to rows that cannot be opened. Such a link tells the action."""
        try:
            return self.row_view(request, object_id, *args, **kwargs)
        except (PermissionDenied, Http404) as error:
            own = self.admin_site.get_log_entries(request).filter(
                user=request.user.pk,
                content_type=get_content_type_for_model(self.model),
                object_id=clean(object_id),
            )
            if request.method != "GET" or not (entry := own.first()):
                raise
            why = "It has been deleted since." if isinstance(error, Http404) else "You may not view it."
            self.message_user(
                request, f"“{entry.object_repr}”: {entry.get_change_message()} {why}", messages.WARNING
            )
            return HttpResponseRedirect(reverse("admin:index", current_app=self.admin_site.name))

    def row_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        response: HttpResponse = super().change_view(request, object_id, *args, **kwargs)
        return response

    def address(self, name: str, *arguments: Any) -> str:
        view = f"admin:{self.opts.app_label}_{self.opts.model_name}_{name}"
        return reverse(view, args=arguments, current_app=self.admin_site.name)

    def back_to(self, request: HttpRequest, row: Any) -> HttpResponseRedirect:
        """To a row's page after an action, or to the index for those who may act but not look."""
        index = reverse("admin:index", current_app=self.admin_site.name)
        return HttpResponseRedirect(
            self.address("change", row.pk) if self.has_view_permission(request) else index
        )

    def page(self, request: HttpRequest, name: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        shared = self.admin_site.each_context(request)
        shared.update(
            opts=self.opts, media=self.media["css"], has_view_permission=self.has_view_permission(request)
        )
        return TemplateResponse(request, f"admin/sessions_app/{name}.html", shared | context)


class ReadOnlyAdmin(Admin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def may(request: Any, codename: str) -> bool:
    return bool(request.user.has_perm(f"sessions_app.{codename}"))


def page_links(request: HttpRequest, page: Page[Any], parameter: str) -> list[tuple[Any, str]]:
    """Each page's number and address. The present page and an ellipsis have none."""
    query = request.GET.dict()
    return [
        (
            number,
            f"?{urlencode(query | {parameter: number})}"
            if isinstance(number, int) and number != page.number
            else "",
        )
        for number in page.paginator.get_elided_page_range(page.number)
    ]


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def json_text(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def badge(kind: str, text: str = "") -> str:
    return format_html('<span class="ua-badge ua-{}">{}</span>', kind, text or kind)


def ending_badge(phase: str, reason: str) -> str:
    """The phase, with its finish reason or error code where that says more."""
    if phase == "completed" and reason in ("length", "content_filter"):
        return badge("cut", f"cut off: {reason}")
    return badge(phase, f"{phase}: {reason}" if phase == "failed" and reason else "")


def duration(ms: float | None) -> str:
    if ms is None:
        return NOTHING
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 100_000:
        return f"{ms / 1000:.1f} s"
    return f"{ms / 60_000:.1f} min" if ms < 6_000_000 else f"{ms / 3_600_000:.1f} h"


def money(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 1 or not cost else f"{cost:.6f}" if cost < 0.001 else f"{cost:.4f}"
