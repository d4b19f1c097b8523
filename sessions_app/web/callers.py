"""Who is calling: a token's user, a signed-in user or a guest."""

import secrets
from typing import Any, NamedTuple
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware

from ..conf import config
from ..errors import Refusal
from ..store import db, tokens
from ..store.access import OwnerId

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
GUEST_LIST = "unbroken_conversations"
GUEST_LIST_LENGTH = 200
GUEST_SECRET = "unbroken_guest_secret"
GUEST_KEY_LENGTH = 32  # a key this long is taken to be random, and so a secret by itself


class Caller(NamedTuple):
    user: Any  # None for a guest

    @property
    def owner_id(self) -> OwnerId:
        return self.user and self.user.pk


class _Csrf(CsrfViewMiddleware):
    def _reject(self, request: HttpRequest, reason: str) -> HttpResponse:
        raise Refusal(403, "csrf", f"The CSRF check failed: {reason}")


_csrf = _Csrf(lambda request: HttpResponse())


def bearer_token(request: HttpRequest) -> str | None:
    # Other schemes may be a proxy's own, and say nothing to us.
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def listed_origin(request: HttpRequest) -> str | None:
    """The request's origin if `CORS_ORIGINS` has it."""
    origin: str | None = request.META.get("HTTP_ORIGIN")
    return origin if origin in config().cors_origins else None


async def identify(request: HttpRequest) -> Caller:
    if (secret := bearer_token(request)) is not None:
        if user := await db.read(tokens.user_of, secret):
            return Caller(user)
        raise Refusal(401, "bad_token", "This token is unknown or revoked, or its user is inactive.")
    if user := await db.read(_signed_in_user, request):
        return Caller(user)
    if not config().guests:
        raise Refusal(
            401, "unauthenticated", "Sign in, or send an API token as 'Authorization: Bearer TOKEN'."
        )
    own = f"{request.scheme}://{request.get_host()}"
    foreign = request.META.get("HTTP_ORIGIN", own) != own
    if foreign and request.method not in SAFE_METHODS and not listed_origin(request):
        raise Refusal(403, "origin", "This page's origin is not in the site's CORS_ORIGINS.")
    return Caller(None)


def _signed_in_user(request: HttpRequest) -> Any:
    user = request.user
    if not (user.is_authenticated and user.is_active):
        return None
    _csrf.process_request(request)
    _csrf.process_view(request, _signed_in_user, (), {})
    return user


def guest_secret(request: HttpRequest) -> str:
    """Tells this browser from other guests, who may choose the same short keys and ids."""
    secret: str = request.session.get(GUEST_SECRET) or secrets.token_urlsafe()
    if request.method == "POST":
        request.session[GUEST_SECRET] = secret
    return secret


def guest_conversations(request: HttpRequest) -> list[str]:
    """The ids that this browser's Django session remembers, newest first."""
    return list(request.session.get(GUEST_LIST, []))


def remember_for_guest(request: HttpRequest, conversation_id: UUID) -> None:
    known = guest_conversations(request)
    if str(conversation_id) not in known:
        request.session[GUEST_LIST] = [str(conversation_id), *known][:GUEST_LIST_LENGTH]
