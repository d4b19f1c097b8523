"""Who is calling: a token's user, a signed-in user or a guest."""

import copy
import secrets
from importlib import import_module
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.utils.module_loading import import_string

from ..conf import config
from ..errors import Refusal
from ..models import Session
from ..store import tokens
from ..store.access import Caller, checked_scope
from ..store.guests import Marks
from ..store.intake import refusing
from .routes import SAFE_METHODS

AMBIENT_SCHEMES = ("", "basic", "digest", "negotiate", "ntlm")  # none, or one that a browser adds by itself
PAGE_HEADER = "HTTP_UNBROKEN_FOR"  # in `META`, since `request.headers` first converts every header
GUEST_LIST = "unbroken_conversations"
GUEST_STARTED = "unbroken_started"  # those of them that it began, which come along at sign-in
GUEST_LIST_LENGTH = 200
GUEST_SECRET = "unbroken_guest_secret"
GUEST_KEY_LENGTH = 32  # a key this long is taken to be random, and so a secret by itself


_csrf = CsrfViewMiddleware(lambda request: HttpResponse())


def bearer_token(request: HttpRequest) -> str | None:
    # Other schemes may be a proxy's own, and say nothing to us.
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def listed_origin(request: HttpRequest) -> str | None:
    """The request's origin if `CORS_ORIGINS` has it."""
    origin: str | None = request.META.get("HTTP_ORIGIN")
    return origin if origin in config().cors_origins else None


def identify(request: HttpRequest) -> Caller:
    """The caller of one of our endpoints. This runs the host's hooks, so call it on the request's thread."""
    if user := _hosts_user(request):
        if request.method not in SAFE_METHODS and _sent_by_the_browser_itself(request, user):
            _check_csrf(request)
    elif (secret := bearer_token(request)) is not None:
        if not (user := tokens.user_of(secret)):
            raise Refusal(401, "bad_token", "This token is unknown or revoked, or its user is inactive.")
    elif user := _active(request.user):
        _check_csrf(request)
    elif config().guests and request.method not in SAFE_METHODS and _from_unlisted_origin(request):
        raise Refusal(403, "origin", "This page's origin is not in the site's CORS_ORIGINS.")
    return _caller(request, user)


def visitor(request: HttpRequest) -> Caller:
    """The caller of a page or of one of the host's own views, which does its own CSRF check."""
    return _caller(request, _hosts_user(request) or _active(request.user))


def _caller(request: Any, user: Any) -> Caller:
    if user:
        request.user = user  # for `SCOPE` and the assistant's hooks
    elif not config().guests:
        message = "Sign in, or send an API token as 'Authorization: Bearer TOKEN'."
        raise Refusal(401, "unauthenticated", message)
    with refusing():
        scope = import_string(config().scope)(request) if config().scope else None
    caller = Caller(user, checked_scope(scope))
    if not user:
        caller = caller._replace(remembered=guest_conversations(request), marks=guest_marks(request))
    require_same_caller(request, caller)
    return caller


def page_key(caller: Caller) -> str:
    """Says whom a page is for. Its scripts send it with every request."""
    return quote(f"{f'user {caller.owner_id}' if caller.user else 'guest'} {caller.scope}".strip())


def require_same_caller(request: HttpRequest, caller: Caller) -> None:
    """A tab outlives its sign-in. Without this, it would go on as a guest, or as whoever signed in next."""
    if (meant := request.META.get(PAGE_HEADER)) is None or meant == page_key(caller):
        return
    if not caller.user and str(meant).startswith("user"):
        raise Refusal(401, "unauthenticated", "The sign-in that this page was loaded with has ended.")
    raise Refusal(401, "other_caller", "This page was loaded for another user or scope. Reload it.")


def _hosts_user(request: HttpRequest) -> Any:
    if not config().authenticate:
        return None
    with refusing():
        user = import_string(config().authenticate)(request)
    if user and user.is_authenticated and not user.is_active:
        raise Refusal(401, "unauthenticated", "This user is inactive.")
    return user and _active(user)


def _active(user: Any) -> Any:
    return user if user.is_authenticated and user.is_active else None


def _sent_by_the_browser_itself(request: HttpRequest, user: Any) -> bool:
    """Whether `AUTHENTICATE` may have read a credential that another site's page can make a browser send."""
    scheme = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")[0].lower()
    if scheme in AMBIENT_SCHEMES and _from_unlisted_origin(request):
        return True
    if not request.COOKIES:
        return False
    bare: Any = copy.copy(request)
    vars(bare).pop("headers", None)  # a cached view of META
    bare.META = {name: value for name, value in request.META.items() if name != "HTTP_COOKIE"}
    bare.COOKIES, bare.user = {}, AnonymousUser()
    bare.session = import_module(settings.SESSION_ENGINE).SessionStore()
    try:
        return bool(_hosts_user(bare) != user)
    except Exception:  # it cannot do without the cookies
        return True


def _from_unlisted_origin(request: HttpRequest) -> bool:
    own = f"{request.scheme}://{request.get_host()}"
    return request.META.get("HTTP_ORIGIN", own) != own and not listed_origin(request)


def _check_csrf(request: HttpRequest) -> None:
    _csrf.process_request(request)
    if _csrf.process_view(request, lambda: HttpResponse(), (), {}) is not None:
        message = "The CSRF check failed. Send the CSRF token in its header, from this site's own origin."
        raise Refusal(403, "csrf", message)


def guest_secret(request: HttpRequest) -> str:
    """Tells this browser from other guests, who may choose the same short keys and ids."""
    secret: str = request.session.get(GUEST_SECRET) or secrets.token_urlsafe()
    if request.method == "POST":
        request.session[GUEST_SECRET] = secret
    return secret


def guest_marks(request: HttpRequest) -> Marks:
    secret = request.headers.get("X-Guest-Key") or request.session.get(GUEST_SECRET, "")
    return Marks.of(secret, request.META.get("REMOTE_ADDR", ""))


def marked(request: HttpRequest, caller: Caller) -> Caller:
    """The caller of a request that stores something: a new browser's first counts toward its own share."""
    if caller.user:
        return caller
    guest_secret(request)
    return caller._replace(marks=guest_marks(request))


def guest_conversations(request: HttpRequest) -> list[str]:
    """The ids that this browser's Django session remembers, newest first."""
    return list(request.session.get(GUEST_LIST, []))


def remember_for_guest(request: HttpRequest, session: Session) -> None:
    conversation_id = str(session.conversation_id)
    for name in (GUEST_LIST, GUEST_STARTED) if session.number == 1 else (GUEST_LIST,):
        if conversation_id not in (known := request.session.get(name, [])):
            request.session[name] = [conversation_id, *known][:GUEST_LIST_LENGTH]
