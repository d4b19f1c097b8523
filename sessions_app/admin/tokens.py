from typing import Any

from django.contrib import admin
from django.contrib.auth import get_permission_codename, get_user_model
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from ..models import Token
from ..store import tokens
from .base import Admin, badge, may, user_name_fields


def _may_act_for_others(request: Any) -> bool:
    """A token opens its user's conversations, so it takes what setting their password would."""
    users = get_user_model()._meta
    return bool(request.user.has_perm(f"{users.app_label}.{get_permission_codename('change', users)}"))


class TokenAdmin(Admin):
    list_display = ["__str__", "user", "state", "created_at", "revoked_at"]
    list_select_related = ["user"]
    list_filter = [("revoked_at", admin.EmptyFieldListFilter)]
    search_fields = ["name", *(f"user__{name}" for name in user_name_fields())]
    ordering = ["-created_at"]
    actions = ["revoke"]

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> list[str]:
        return ["user", "name", "created_at", "revoked_at"] if obj else ["user", "name"]

    def get_autocomplete_fields(self, request: HttpRequest) -> list[str]:
        users, site = get_user_model(), self.admin_site
        searchable = site.is_registered(users) and site.get_model_admin(users).search_fields
        return ["user"] if searchable and _may_act_for_others(request) else []

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        if not _may_act_for_others(request):
            kwargs["queryset"] = get_user_model()._default_manager.filter(pk=request.user.pk)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        context.update(show_save_and_add_another=False, show_save_and_continue=False)
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, token: Any, form: Any, change: bool) -> None:
        token.secret = tokens.issue(token)

    def response_add(self, request: HttpRequest, token: Token, post_url_continue: Any = None) -> HttpResponse:
        # In this response alone: a message would put the secret in a cookie or the database.
        return self.page(request, "token/created", title="Your new API token", original=token)

    def state(self, token: Token) -> str:
        if token.revoked_at:
            return badge("cancelled", "revoked")
        return badge("completed", "active") if token.user.is_active else badge("waiting", "user inactive")

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return may(request, "change_token")

    @admin.action(description="Revoke selected API tokens", permissions=["revoke"])
    def revoke(self, request: HttpRequest, selected: QuerySet[Token]) -> None:
        active = list(selected.filter(revoked_at=None))
        for token in active:
            token.revoked_at = timezone.now()
            token.save(update_fields=["revoked_at"])
            self.log_change(request, token, "Revoked.")
        self.message_user(request, f"Revoked {len(active):,} token{'s' * (len(active) != 1)}.")
