"""Finding sessions: by id, by words, and with the filters of the list and the overview."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import OuterRef, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from .. import assistants
from ..conf import config
from ..models import LIVE, RATED, Session, Tally, UsageRecord
from ..protocol.phases import LIVE_PHASES, Phase
from ..protocol.text import clean
from ..store import matching, word_index
from ..store.packing import PLAIN_ENDINGS
from ..store.recording import id_range
from ..store.search import plain
from . import people
from .base import badge

Sessions = QuerySet[Session]

NONE = "(none)"  # stands for the empty scope, and for the site's own assistant
RATINGS = {"up": "completed", "down": "failed"}  # and their colours
MOST_SENDERS = 200  # whom one word may name, for the index to be of use

_PHRASE_OR_WORD = re.compile(r'["“]([^"”]+)["”]|(\S+)')


def typed_text(value: str | None) -> str:
    return clean(value or "").replace("\ufeff", "").strip()


def by_id(sessions: Sessions, term: str) -> Sessions:
    """Those that the term names: by a session's or conversation's id, its start, or a pasted address."""
    span = id_range(term)
    return sessions.filter(Q(id__range=span) | Q(conversation__id__range=span)) if span else sessions.none()


def by_words(sessions: Sessions, term: str, most: int) -> list[UUID]:
    """The newest that hold each word, or "quoted phrase", in their text or in what the list says of them."""
    labels = {name: model.label for name, model in config().offered_models.items()}
    ending = UsageRecord.objects.filter(session_id=OuterRef("id")).exclude(reason__in=PLAIN_ENDINGS)
    matches, queries = Q(), dict[str, str]()
    for phrase, word in _PHRASE_OR_WORD.findall(term):
        wanted = phrase or word
        named = people.with_name_part(wanted).values_list("pk", flat=True)
        senders = list(named[:MOST_SENDERS])
        few = len(senders) < MOST_SENDERS
        models = [name for name in labels if plain(wanted) in plain(labels[name])]
        matches &= (
            Q(owner__in=senders if few else named)
            | Q(model__in=models)
            | Q(model__icontains=wanted)
            | Q(assistant__icontains=wanted)
            | matching.said(wanted)
            | matching.any_row(ending.filter(reason__icontains=wanted))
        )
        sent = [word_index.labelled(word_index.label("sender", each)) for each in senders]
        queries[wanted] = (
            word_index.any_of([*map(word_index.query_for, [wanted, *models]), *sent]) if few else ""
        )
    return matching.sessions(sessions, matches, queries, most)


def narrowed(rows: QuerySet[Any], by: str, value: str) -> QuerySet[Any]:
    """The sessions or usage records of one model, user, assistant or scope."""
    if by == "user":
        return rows.filter(people.sent_by(value))
    column = "conversation__scope" if by == "scope" and rows.model is Session else by
    return rows.filter(**{column: "" if value == NONE else value})


def rating_badge(rating: str) -> str:
    return badge(RATINGS[rating], f"rated {rating}")


def model_names() -> list[str]:
    used = Tally.objects.values_list("model", flat=True).distinct()  # spares a scan of all sessions
    return sorted({*config().offered_models, *used})


def assistant_names() -> list[str]:
    return [*assistants.names(), NONE] if assistants.names() else []


class _Filter(admin.SimpleListFilter):
    def queryset(self, request: HttpRequest, sessions: Sessions) -> Sessions:
        typed = typed_text(self.value())
        return self.narrow(sessions, typed) if typed else sessions

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        return narrowed(sessions, str(self.parameter_name), typed)


class PhaseFilter(_Filter):
    title = parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("live", "any live phase"), *((phase, phase) for phase in Phase)]

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        if typed in ("live", *LIVE_PHASES):
            sessions = sessions.filter(id__in=Session.objects.filter(LIVE).values("id"))  # has an index
        return sessions if typed == "live" else sessions.filter(phase=typed)


class FeedbackFilter(_Filter):
    title = parameter_name = "feedback"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("any", "any rating"), *((each, each) for each in RATINGS), ("comment", "with a comment")]

    def narrow(self, sessions: Sessions, typed: str) -> Sessions:
        kept = {"any": Q(), "comment": ~Q(comment="")}.get(typed, Q(rating=typed))
        return sessions.filter(RATED, kept)


class ModelFilter(_Filter):
    title = parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        labels = {
            name: model.label
            for name, model in config().offered_models.items()
            if model.label not in ("", name)
        }
        return [(name, f"{name} ({labels[name]})" if name in labels else name) for name in model_names()]


class AssistantFilter(_Filter):
    title = parameter_name = "assistant"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        # Django ignores a filter without choices, and a link may name an assistant that is no longer set up.
        names = dict.fromkeys([*assistant_names(), typed_text(self.value())])
        return [(name, name) for name in names if name]


class _TypedFilter(_Filter):
    """A filter with an input in place of a list of choices."""

    template = "admin/sessions_app/session/typed_filter.html"
    input_type = "search"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("", "")]

    def choices(self, changelist: Any) -> Iterator[Any]:
        yield {name: value for name, value in changelist.params.items() if name != self.parameter_name}


class UserFilter(_TypedFilter):
    title, parameter_name = "user name or email", "user"


class ScopeFilter(_TypedFilter):
    title = parameter_name = "scope"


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
