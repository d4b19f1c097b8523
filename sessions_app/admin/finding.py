"""Finding sessions: by id, by words, and with the list's filters."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from ..conf import config
from ..models import LIVE, Session, Tally
from ..protocol.phases import LIVE_PHASES, Phase
from ..protocol.text import clean
from ..store.conversations import holds
from .base import GUEST, user_name_fields

Sessions = QuerySet[Session]

_WHOLE_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PHRASE_OR_WORD = re.compile(r'["“]([^"”]+)["”]|(\S+)')
_START_OF_ID = re.compile(r"[0-9a-f]{8,32}")


def by_id(sessions: Sessions, term: str) -> Sessions:
    """Those that the term names: by a session's or conversation's id, its start, or a pasted address."""
    whole = _WHOLE_ID.findall(term.lower())
    digits = (whole[-1] if whole else term.strip().lower()).replace("-", "")
    if not _START_OF_ID.fullmatch(digits):
        return sessions.none()
    span = UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    return sessions.filter(Q(id__range=span) | Q(conversation__id__range=span))


def by_words(sessions: Sessions, term: str) -> Sessions:
    """Those that hold each word, or "quoted phrase", in their text, model or user's name."""
    for phrase, word in _PHRASE_OR_WORD.findall(term):
        wanted = phrase or word
        text = holds("prompt", wanted) | holds("text", wanted) | Q(model__icontains=wanted)
        sessions = sessions.filter(Q(owner__in=_users("icontains", wanted)) | text)
    return sessions


def _users(lookup: str, name: str) -> QuerySet[Any]:
    named = Q(pk__in=[])
    for field in user_name_fields():
        named |= Q((f"{field}__{lookup}", name))
    return get_user_model()._base_manager.filter(named).values_list("pk", flat=True)


def of_user(rows: QuerySet[Any], name: str) -> QuerySet[Any]:
    return rows.filter(owner=None) if name == GUEST else rows.filter(owner__in=list(_users("iexact", name)))


class PhaseFilter(admin.SimpleListFilter):
    title = parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("live", "any live phase"), *((phase, phase) for phase in Phase)]

    def queryset(self, request: HttpRequest, sessions: Sessions) -> Sessions:
        phase = self.value()
        if phase in ("live", *LIVE_PHASES):
            sessions = sessions.filter(id__in=Session.objects.filter(LIVE).values("id"))  # has an index
        return sessions.filter(phase=clean(phase)) if phase and phase != "live" else sessions


class ModelFilter(admin.SimpleListFilter):
    title = parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        used = Tally.objects.values_list("model", flat=True).distinct()  # spares a scan of all sessions
        return [(name, name) for name in sorted({*config().offered_models, *used})]

    def queryset(self, request: HttpRequest, sessions: Sessions) -> Sessions:
        return sessions.filter(model=clean(name)) if (name := self.value()) else sessions


class _TypedFilter(admin.SimpleListFilter):
    """A filter with an input in place of a list of choices."""

    template = "admin/sessions_app/session/typed_filter.html"
    input_type = "search"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("", "")]

    def choices(self, changelist: Any) -> Iterator[Any]:
        yield {name: value for name, value in changelist.params.items() if name != self.parameter_name}

    def queryset(self, request: HttpRequest, sessions: Sessions) -> Sessions:
        typed = clean(self.value() or "").strip()
        return self.narrow(sessions, typed) if typed else sessions

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        raise NotImplementedError


class UserFilter(_TypedFilter):
    title, parameter_name = "user name or email", "user"

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        return of_user(sessions, typed)


class _DayFilter(_TypedFilter):
    input_type = "date"
    lookup: str
    edge: time

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        try:
            zone = timezone.get_current_timezone() if settings.USE_TZ else None
            moment = datetime.combine(date.fromisoformat(typed), self.edge, zone)
        except ValueError as error:
            raise IncorrectLookupParameters(error) from None
        if not 1 < moment.year < 9999:  # in UTC, it may be no date at all
            raise IncorrectLookupParameters(typed)
        return sessions.filter(**{self.lookup: moment})


class SinceFilter(_DayFilter):
    title, parameter_name, lookup, edge = "first day", "since", "created_at__gte", time.min


class UntilFilter(_DayFilter):
    title, parameter_name, lookup, edge = "last day", "until", "created_at__lte", time.max
