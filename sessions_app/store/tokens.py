"""API tokens. They are random and long, so a plain hash protects them."""

import hashlib
import secrets
from typing import Any

from ..models import Token


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(token: Token) -> str:
    """Save a new token and return its secret, which cannot be read back."""
    secret = f"ub_{secrets.token_urlsafe(32)}"
    token.digest = _digest(secret)
    token.save()
    return secret


def user_of(secret: str) -> Any:
    """The active user of a token that is not revoked, or None."""
    token = Token.objects.select_related("user").filter(digest=_digest(secret), revoked_at=None).first()
    return token.user if token and token.user.is_active else None
