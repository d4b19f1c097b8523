"""Slowing down guesses at passwords, across workers.

Failures count against where they came from, never against the account alone, so a stranger cannot
lock its owner out. A browser that has signed in before is its own source, even on a shared address.
"""

import functools
import math
import secrets
import unicodedata
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.views.decorators.debug import sensitive_post_parameters

from sessions_app.store import db
from sessions_app.store.guests import network_of

from .models import SignInAttempt

WINDOW = timedelta(minutes=15)
MOST_FOR_ONE_ACCOUNT = 5
MOST_FOR_ALL_ACCOUNTS = 30
BROWSER_COOKIE = "known_browser"
BROWSER_MEMORY = timedelta(days=365)
LONGEST_NAME = 150

View = Callable[..., HttpResponseBase]


def throttled(sign_in_view: View) -> View:
    """Guard a view that takes `username` by POST, and redirects if the password is right."""

    @sensitive_post_parameters()
    @functools.wraps(sign_in_view)
    def view(request: HttpRequest) -> HttpResponseBase:
        if request.method != "POST":
            return sign_in_view(request)
        name = request.POST.get("username", "")
        account = _account(name)
        network = network_of(request.META.get("REMOTE_ADDR", ""))
        source = request.get_signed_cookie(BROWSER_COOKIE, None, account) or network
        if wait := _count_attempt(source, account):
            return _refusal(request, name, wait)
        response = sign_in_view(request)
        if response.status_code == 302:
            SignInAttempt.objects.filter(source=source, account=account).delete()
            remember_browser(response, name)
        return response

    return view


def remember_browser(response: HttpResponseBase, name: str) -> None:
    response.set_signed_cookie(
        BROWSER_COOKIE,
        secrets.token_urlsafe(16),
        salt=_account(name),
        max_age=BROWSER_MEMORY,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _account(name: str) -> str:
    # As the form reads it, so that other spellings of one name share its count.
    normal = unicodedata.normalize("NFKC", name.strip()[:LONGEST_NAME])
    return salted_hmac(__name__, normal, algorithm="sha256").hexdigest()


def _count_attempt(source: str, account: str) -> int:
    """Count it before the password is checked, as guesses may come at once; or say how long to wait."""
    now = timezone.now()
    SignInAttempt.objects.filter(expires_at__lte=now).delete()
    with db.transaction(f"sign in {source}"):
        recent = list(SignInAttempt.objects.filter(source=source).order_by("-expires_at"))
        same = [attempt for attempt in recent if attempt.account == account]
        if blocking := same[MOST_FOR_ONE_ACCOUNT - 1 :] or recent[MOST_FOR_ALL_ACCOUNTS - 1 :]:
            return math.ceil((blocking[0].expires_at - now).total_seconds())
        SignInAttempt.objects.create(source=source, account=account, expires_at=now + WINDOW)
    return 0


def _refusal(request: HttpRequest, name: str, wait: int) -> HttpResponse:
    context = {
        "form": AuthenticationForm(initial={"username": name}),
        "next": request.POST.get("next", ""),
        "minutes_to_wait": math.ceil(wait / 60),
    }
    response = render(request, "registration/login.html", context, status=429)
    response["Retry-After"] = wait
    return response
