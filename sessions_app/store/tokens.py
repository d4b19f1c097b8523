"""API tokens. They are random and long, so a plain hash protects them."""

import hashlib
import secrets
from typing import Any

from django.contrib.auth import get_user_model

from ..models import Token
from . import sql

_OWNER = f"SELECT user_id FROM {sql.table(Token)} WHERE digest = %s AND revoked_at IS NULL"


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
    user: Any = sql.get(get_user_model(), _OWNER, digest(secret))
    return user if user and user.is_active else None
