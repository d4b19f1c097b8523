"""API tokens. They are random and long, so a plain hash protects them."""

import hashlib
import secrets
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet

from ..models import Token
from .prepared import prepared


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
    return next((user for user in _owner(hashed=digest(secret)) if user.is_active), None)


@prepared
def _owner(*, hashed: str) -> QuerySet[Any]:
    valid = Token.objects.filter(digest=hashed, revoked_at=None).order_by()
    return QuerySet(get_user_model()).filter(pk=valid.values("user")[:1]).order_by()
