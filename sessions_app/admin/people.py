"""How the admin site names whoever sent a session, and finds them again by that name."""

import unicodedata
from collections.abc import Callable
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Q, QuerySet

from ..store.conversations import holds

GUEST = "(guest)"
SITE = "(site)"  # started by the site's own code, for no user


def name_fields() -> list[str]:
    """The fields by which the project's user model names a person, the user name first."""
    users: Any = get_user_model()
    plain = {field.name for field in users._meta.fields if not field.is_relation}
    return [
        name for name in dict.fromkeys([users.USERNAME_FIELD, users.get_email_field_name()]) if name in plain
    ]


def name_of(user: Any, guest: bool) -> str:
    return str(user.get_username()) if user else GUEST if guest else SITE


def _with(lookup: Callable[[str, str], Q], text: str) -> QuerySet[Any]:
    matching = Q(pk__in=[])
    for field in name_fields():
        matching |= lookup(field, unicodedata.normalize("NFC", text))
    return get_user_model()._base_manager.filter(matching)


def with_name_part(part: str) -> QuerySet[Any]:
    return _with(holds, part)


def named(name: str) -> list[Any]:
    """The user with exactly this name. Without one, those whose name or email differs only in its case."""

    def folded(text: Any) -> str:
        return unicodedata.normalize("NFC", str(text)).casefold()

    # SQLite's `iexact` knows the case of ASCII letters only.
    near = _with(
        lambda field, text: Q((f"{field}__iexact", text)) if text.isascii() else holds(field, text), name
    )
    alike = [user for user in near if folded(name) in (folded(getattr(user, each)) for each in name_fields())]
    return [user for user in alike if str(user.get_username()) == unicodedata.normalize("NFC", name)] or alike


def sent_by(name: str) -> Q:
    """For sessions and usage records alike."""
    if name in (GUEST, SITE):
        return Q(owner=None, guest=name == GUEST)
    return Q(owner__in=named(name))
