"""Sign-in links: one use, ten minutes."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from .models import SignInLink

LIFETIME = timedelta(minutes=10)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(user: User) -> str:
    """The path of a new link."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    SignInLink.objects.create(digest=_digest(secret), user=user, expires_at=now + LIFETIME)
    return reverse("sign_in_link", args=[secret])


def use(secret: str) -> User | None:
    """Use the link up, and return its user if it was good."""
    good = SignInLink.objects.filter(digest=_digest(secret), expires_at__gt=timezone.now())
    link = good.select_related("user").first()
    # Of two that race, only one deletes the row.
    return link.user if link and good.delete()[0] and link.user.is_active else None
