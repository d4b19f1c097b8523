from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

from django.contrib import admin, messages
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_POST

from ..models import Token
from ..store import tokens
from . import people
from .base import Admin, badge, may


def _may_act_for_others(request: Any) -> bool:
    """A token opens its user's conversations, so it takes what setting their password would."""
    users = get_user_model()._meta
    return bool(request.user.has_perm(f"{users.app_label}.{get_permission_codename('change', users)}"))


def _form_key(request: HttpRequest) -> UUID:
    """Each showing of a form has its own CSRF token, so the same fields are the same showing."""
    return uuid5(NAMESPACE_URL, f"{request.session.session_key} {request.POST.urlencode()}")


class TokenAdmin(Admin):
    list_display = ["__str__", "user", "state", "created_at", "revoked_at"]
    list_select_related = ["user"]
    list_filter = [("revoked_at", admin.EmptyFieldListFilter)]
    search_fields = ["name", *(f"user__{name}" for name in people.name_fields())]
    ordering = ["-created_at"]
    actions = ["revoke"]

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> list[str]:
        # Not the field `user`, which Django would link to a page that the viewer may not open.
        return ["acts_as", "name", "state", "created_at", "revoked_at"] if obj else ["user", "name"]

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
        context["may_revoke"] = self.has_revoke_permission(request)
        return super().render_change_form(request, context, *args, **kwargs)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            response: HttpResponse = super().add_view(request, *args, **kwargs)
        except IntegrityError:  # the form was sent twice at once, or the page with its secret was reloaded
            if not (token := Token.objects.filter(form_key=_form_key(request)).first()):
                raise
            notice = "This token was made already. If you did not copy it, revoke it and add another."
            self.message_user(request, notice, messages.WARNING)
            return self.back_to(request, token)
        return response

    def save_model(self, request: HttpRequest, token: Any, form: Any, change: bool) -> None:
        token.form_key = _form_key(request)
        token.secret = tokens.issue(token)

    def response_add(self, request: HttpRequest, token: Token, post_url_continue: Any = None) -> HttpResponse:
        # In this response alone: a message would put the secret in a cookie or the database.
        may_revoke = self.has_revoke_permission(request)
        return self.page(
            request, "token/created", title="Your new API token", original=token, may_revoke=may_revoke
        )

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.revoke_view))
        return [path("<int:object_id>/revoke/", view, name="sessions_app_token_revoke"), *super().get_urls()]

    def revoke_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        if not self.has_revoke_permission(request):
            raise PermissionDenied
        token = get_object_or_404(Token, pk=object_id)
        self.revoke(request, Token.objects.filter(pk=token.pk))
        return self.back_to(request, token)

    def acts_as(self, token: Token) -> str:
        return str(token.user)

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
