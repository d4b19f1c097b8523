"""How the admin site names whoever sent a session, and finds them again by that name."""

import unicodedata
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast, Collate

from ..store import db
from ..store.search import name_holds, plain

GUEST = "(guest)"
NO_USER = "(no user)"  # started by the site's own code, or by a user who was deleted since


def name_fields() -> list[str]:
    """The fields by which the project's user model names a person, the user name first."""
    users: Any = get_user_model()
    own = {field.name for field in users._meta.fields if not field.is_relation}
    return [
        name for name in dict.fromkeys([users.USERNAME_FIELD, users.get_email_field_name()]) if name in own
    ]


def name_of(user: Any, user_id: Any, guest: bool) -> str:
    if user_id is None:
        return GUEST if guest else NO_USER
    return str(user.get_username()) if user else "(deleted)"  # their rows go a moment after them


def with_name_part(part: str) -> QuerySet[Any]:
    # A name may be a number, or have a collation that ignores case, in which PostgreSQL refuses to search.
    bytewise = "BINARY" if db.SQLITE else "C"
    texts = {f"{field}_as_text": Collate(Cast(field, TextField()), bytewise) for field in name_fields()}
    holding = Q(pk__in=[])
    for alias in texts:
        holding |= name_holds(alias, part)
    users: QuerySet[Any] = get_user_model()._base_manager.alias(**texts).filter(holding)
    return users


def named(name: str) -> list[Any]:
    """The user of exactly this name, or else those whose name or email differs only in case or accents."""
    rows = with_name_part(name).values_list("pk", *name_fields())
    alike = [pk for pk, *names in rows if plain(name) in (plain(str(each)) for each in names)]
    users = list(get_user_model()._base_manager.filter(pk__in=alike))
    return [user for user in users if str(user.get_username()) == unicodedata.normalize("NFC", name)] or users


def sent_by(name: str) -> Q:
    """For sessions and usage records alike."""
    if name in (GUEST, NO_USER):
        return Q(owner=None, guest=name == GUEST)
    return Q(owner__in=named(name))
