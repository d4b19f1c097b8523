"""What the admin pages share."""

from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.utils.html import format_html

ModelAdmin = admin.ModelAdmin[Any] if TYPE_CHECKING else admin.ModelAdmin

NOTHING = "–"
GUEST = "(guest)"


class Admin(ModelAdmin):  # type: ignore[misc,valid-type]
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    empty_value_display = NOTHING

    class Media:
        css = {"all": ["sessions_app/admin/admin.css"]}

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def page(self, request: HttpRequest, name: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        shared = self.admin_site.each_context(request)
        shared.update(opts=self.opts, media=self.media["css"], has_view_permission=True)
        return TemplateResponse(request, f"admin/sessions_app/{name}.html", shared | context)


class ReadOnlyAdmin(Admin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def may(request: Any, codename: str) -> bool:
    return bool(request.user.has_perm(f"sessions_app.{codename}"))


def user_name_fields() -> list[str]:
    """The fields by which the project's user model names a person."""
    users: Any = get_user_model()
    names = (users.USERNAME_FIELD, users.get_email_field_name())
    return [field.name for field in users._meta.fields if field.name in names and not field.is_relation]


def user_name(user: Any) -> str:
    return str(user.get_username()) if user else GUEST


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
