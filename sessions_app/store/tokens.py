"""API tokens. They are random and long, so a plain hash protects them."""

import hashlib
import secrets
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models.expressions import RawSQL

from ..models import Token
from . import sql


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(token: Token) -> str:
    """Save a new token and return its secret, which cannot be read back."""
    secret = f"ub_{secrets.token_urlsafe(32)}"
    token.digest = digest(secret)
    token.save()
    return secret


def user_of(secret: str) -> Any:
    """The active user of a token that is not revoked, or None."""
    user = next(iter(get_user_model()._default_manager.raw(_user_query(), [digest(secret)])), None)
    return user if user and user.is_active else None


@cache
def _user_query() -> str:
    owners = f"(SELECT user_id FROM {sql.table(Token)} WHERE digest = %s AND revoked_at IS NULL)"
    return str(get_user_model()._base_manager.filter(pk=RawSQL(owners, [""])).query.sql_with_params()[0])
