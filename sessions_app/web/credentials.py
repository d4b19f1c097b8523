"""Credentials whose end shows in the database, so that thousands can be looked at in a few queries."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.contrib.auth import SESSION_KEY, get_user_model
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from .. import assistants
from ..conf import config
from ..models import Token
from ..store import tokens
from ..store.access import Caller
from .callers import bearer_token

KEYS_A_QUERY = 500


class Credential(NamedTuple):
    """A guest's has nothing that could end."""

    user_id: Any = None
    password: str = ""
    table: Any = None  # `Token`, or the model of Django's sessions
    key: str = ""


def credential_of(request: HttpRequest, caller: Caller) -> Credential | None:
    """None if the project's own code decides who this is, or what they may read."""
    found = filter(None, map(assistants.find, assistants.names()))
    if config().authenticate or config().scope or any(assistants.overrides(each, "can") for each in found):
        return None
    if not (user := caller.user):
        return Credential()
    if (secret := bearer_token(request)) is not None:
        return Credential(user.pk, _password(user), Token, tokens.digest(secret))
    session = getattr(request, "session", None)
    if isinstance(session, SessionStore) and session.session_key and SESSION_KEY in session:
        return Credential(user.pk, _password(user), session.model, session.session_key)
    return None


def ended(credentials: Collection[Credential]) -> set[Credential]:
    """Those that were revoked or signed out, or whose user has another password or is not active."""
    of_users = [each for each in credentials if each.table]
    users = _among(get_user_model()._base_manager.all(), "pk", {each.user_id for each in of_users})
    passwords = {user.pk: _password(user) for user in users if user.is_active}
    live: set[str] = set()
    for table in {each.table for each in of_users}:
        column = "digest" if table is Token else "session_key"
        condition = {"revoked_at": None} if table is Token else {"expire_date__gt": timezone.now()}
        rows = table.objects.filter(**condition).values_list(column, flat=True)
        live.update(_among(rows, column, {each.key for each in of_users if each.table is table}))
    return {each for each in of_users if each.key not in live or passwords.get(each.user_id) != each.password}


def _among(rows: QuerySet[Any, Any], column: str, wanted: Collection[Any]) -> Iterator[Any]:
    keys = list(wanted)
    for start in range(0, len(keys), KEYS_A_QUERY):
        yield from rows.filter(**{f"{column}__in": keys[start : start + KEYS_A_QUERY]})


def _password(user: Any) -> str:
    return getattr(user, "password", "")  # a project's user model may have none
