"""The list of sessions, its actions, and the addresses of a session's page."""

import json
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.views.decorators.http import require_GET, require_POST

from ..errors import NotFound, Refusal
from ..models import LIVE, Attachment, Session
from ..store import decisions, files, log, retention
from ..store.access import Caller
from ..store.log_file import timed_json
from ..store.recording import undeleted_sessions
from ..web.endpoint import refusal_reply
from ..web.files import file_reply
from ..web.sessions import whole_number
from ..web.visit import recheck_reply
from . import exports, finding, people, session_page
from .base import ReadOnlyAdmin, duration, ending_badge, may
from .finding import Sessions
from .session_list import PROMPT_LENGTH, WIDE_COLUMNS, SessionList

MOST_MATCHES = 200
MOST_SEARCH_WORDS = 20
MOST_SEARCH_LENGTH = 500
MOST_EXPORTS = 200
EVENT_PAGE_LENGTH = 2**19  # characters, after which a reply takes no further event
LINKED_LOOKUPS = ("conversation", "worker")


def _over(first: str, second: str) -> str:
    """Two facts in one cell, so that all the columns fit between the menu and the filters."""
    return format_html("{}<small>{}</small>", first, second)


def _filter_link(name: str, value: str) -> str:
    return format_html('<a href="?{}">{}</a>', urlencode({name: value}), value) if value else ""


class SessionAdmin(ReadOnlyAdmin):
    # Django takes a name for the model's field if there is one, so none of these may be a field's.
    list_display = ["started", "user", "opening", "asked", "ending", "took", "tokens_used"]
    list_display_links = None
    list_filter = [
        finding.PhaseFilter,
        finding.FeedbackFilter,
        finding.ModelFilter,
        finding.AssistantFilter,
        finding.UserFilter,
        finding.ScopeFilter,
        finding.SinceFilter,
        finding.UntilFilter,
    ]
    list_per_page = 50
    ordering = ["-created_at"]
    sortable_by = ["started"]
    search_fields = ["prompt"]  # shows the box; `get_search_results` decides
    search_help_text = "An id, a user, a model, an error code, or words of the prompt or the answer."
    actions = ["cancel", "export"]

    def get_queryset(self, request: HttpRequest) -> Sessions:
        # Usually nothing waits to be purged, and the count is then several times as fast.
        return undeleted_sessions() if retention.any_to_purge() else Session.objects.all()

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return SessionList

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # By default any column may be probed through the address, and `notes` is not for viewers.
        return lookup in (*LINKED_LOOKUPS, *(each.parameter_name for each in self.list_filter))

    def to_field_allowed(self, request: HttpRequest, to_field: str) -> bool:
        return to_field == "id"

    def get_search_results(
        self, request: HttpRequest, sessions: Sessions, term: str
    ) -> tuple[Sessions, bool]:
        if not (term := finding.typed_text(term)):
            return sessions, False
        if len(term) > MOST_SEARCH_LENGTH or len(term.split()) > MOST_SEARCH_WORDS:
            refusal = f"A search may have {MOST_SEARCH_WORDS} words and {MOST_SEARCH_LENGTH} characters."
            self.message_user(request, refusal, messages.ERROR)
            return sessions.none(), False
        if (named := finding.by_id(sessions, term)).exists():
            return named, False
        newest = finding.by_words(sessions, term, MOST_MATCHES + 1)
        if len(newest) > MOST_MATCHES and request.method == "GET":
            notice = f"These are the newest {MOST_MATCHES:,} matches. Use the filters to reach older ones."
            self.message_user(request, notice, messages.WARNING)
        return sessions.filter(id__in=newest[:MOST_MATCHES]), False

    @admin.display(ordering="created_at")
    def started(self, session: Session) -> str:
        when = date_format(template_localtime(session.created_at), "Y-m-d H:i")
        return _over(when, self._link(session, session.id.hex[:8]))

    def user(self, session: Any) -> str:
        name = people.name_of(session.sender, session.owner_id, session.guest)
        return _over(_filter_link("user", name), _filter_link("scope", session.scope))

    @admin.display(description="prompt")
    def opening(self, session: Any) -> str:
        link = self._link(session, Truncator(session.opening).chars(PROMPT_LENGTH) or "(only files)")
        if not session.rating:
            return link
        comment = Truncator(session.comment).chars(PROMPT_LENGTH)
        return _over(link, format_html("{} <bdi>{}</bdi>", finding.rating_badge(session.rating), comment))

    @admin.display(description="model")
    def asked(self, session: Session) -> str:
        return _over(session.model, _filter_link("assistant", session.assistant))

    def _link(self, session: Session, text: str) -> str:
        return format_html('<a href="{}" dir="auto">{}</a>', self.address("change", session.id), text)

    @admin.display(description="phase")
    def ending(self, session: Any) -> str:
        return ending_badge(session.phase, session.used.reason if session.used else "")

    def took(self, session: Any) -> str:
        return duration(session.used and session.used.duration_ms)

    @admin.display(description="tokens")
    def tokens_used(self, session: Any) -> str | None:
        return f"{used.input_tokens + used.output_tokens:,}" if (used := session.used) else None

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return may(request, "change_session")

    def has_events_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request) and may(request, "view_event")

    @admin.action(description="Cancel selected sessions", permissions=["cancel"])
    def cancel(self, request: HttpRequest, sessions: Sessions) -> None:
        count = 0
        for session in sessions.filter(LIVE).only("id"):
            try:
                decisions.cancel(session.id, Caller(request.user).name)
            except NotFound:
                continue
            self.log_change(request, session, "Cancelled.")
            count += 1
        if count:
            self.message_user(request, f"Asked to cancel {count:,} session{'s' * (count > 1)}.")
        else:
            self.message_user(request, "Nothing was cancelled: it had ended already.", messages.WARNING)

    @admin.action(description="Export selected sessions", permissions=["events"])
    def export(self, request: HttpRequest, sessions: Sessions) -> HttpResponseBase | None:
        ids = list(sessions.values_list("id", flat=True)[: MOST_EXPORTS + 1])
        if not 0 < len(ids) <= MOST_EXPORTS:
            self.message_user(request, f"An export holds 1 to {MOST_EXPORTS} sessions.", messages.ERROR)
            return None
        return exports.of(request, ids, self.has_events_permission)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return recheck_reply(request) or super().changelist_view(request, extra_context)  # for `export`

    def get_urls(self) -> list[URLPattern]:
        views = {
            "events": require_GET(self.events_view),
            "export": require_GET(self.export_view),
            "cancel": require_POST(self.cancel_view),
        }
        guarded = self.admin_site.admin_view
        own = [
            path(f"<uuid:object_id>/{name}/", guarded(view), name=f"sessions_app_session_{name}")
            for name, view in views.items()
        ]
        file = guarded(require_GET(self.file_view))
        own.append(path("<uuid:object_id>/files/<uuid:file_id>/", file, name="sessions_app_session_file"))
        return [*own, *super().get_urls()]

    def row_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        allowed = request.method in ("GET", "HEAD") and self.has_view_permission(request)
        session = self._session(object_id, allowed, deferred=["text", "notes"])
        context = session_page.context(request, session, self.has_events_permission(request))
        may_cancel = self.has_cancel_permission(request)
        return self.page(request, "session/page", may_cancel=may_cancel, **context)

    def events_view(self, request: HttpRequest, object_id: Any) -> HttpResponse:
        """Some of the events after a cursor, with their times. The page polls this, so it holds no thread."""
        phase = self._session(object_id, self.has_events_permission(request)).phase
        try:
            after = min(whole_number("after", request.GET.get("after", "0")), 2**31 - 1)
        except Refusal as refusal:
            return refusal_reply(refusal)
        events, length = [], 0
        for entry in log.entries(object_id, after):
            events.append(timed_json(entry))
            if (length := length + len(events[-1])) > EVENT_PAGE_LENGTH:
                break
        more = json.dumps(length > EVENT_PAGE_LENGTH)
        return HttpResponse(
            f'{{"phase":"{phase}","more":{more},"events":[{",".join(events)}]}}', "application/json"
        )

    def export_view(self, request: HttpRequest, object_id: Any) -> HttpResponseBase:
        if verdict := recheck_reply(request):
            return verdict
        session = self._session(object_id, self.has_events_permission(request))
        return exports.of(request, [session.id], self.has_events_permission)

    def file_view(self, request: HttpRequest, object_id: Any, file_id: Any) -> HttpResponseBase:
        if verdict := recheck_reply(request):
            return verdict
        conversation = self._session(object_id, self.has_view_permission(request)).conversation
        attached = Attachment.objects.filter(conversation=conversation).values("file")
        file = get_object_or_404(files.present(), id=file_id, id__in=attached)
        return file_reply(request, file, exports.staff_reader(request, self.has_view_permission))

    def cancel_view(self, request: HttpRequest, object_id: Any) -> HttpResponse:
        session = self._session(object_id, self.has_cancel_permission(request))
        self.cancel(request, Session.objects.filter(id=session.id))
        return self.back_to(request, session)

    def _session(self, object_id: Any, allowed: bool, deferred: list[str] = WIDE_COLUMNS) -> Session:
        if not allowed:
            raise PermissionDenied
        try:
            return (
                undeleted_sessions()
                .defer(*deferred)
                .select_related("owner", "conversation__owner")
                .get(id=object_id)
            )
        except Session.DoesNotExist, ValidationError:
            raise Http404("There is no such session.") from None
