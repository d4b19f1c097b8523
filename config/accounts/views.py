import functools
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth import forms, views
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from sessions_app.web.pages.policy import content_security_policy

from . import links, throttle


def with_policy(page: throttle.View) -> throttle.View:
    @functools.wraps(page)
    def view(request: HttpRequest) -> HttpResponseBase:
        response = page(request)
        response["Content-Security-Policy"] = content_security_policy()
        return response

    return view


@csrf_exempt  # it takes no writes
@never_cache
@require_safe
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    response: HttpResponse
    if request.method == "HEAD":  # a link checker, which must not use it up
        response = HttpResponse()
    elif user := links.use(secret):
        auth.login(request, user)
        response = redirect(settings.LOGIN_REDIRECT_URL)
        throttle.remember_browser(response, user.get_username())
    else:
        response = render(request, "accounts/dead_link.html", status=410)
    response["Referrer-Policy"] = "no-referrer"
    return response


class PasswordView(views.PasswordChangeView):
    def get_form_class(self) -> Any:
        user: Any = self.request.user
        # Whoever came by a link may have no old password to give.
        return forms.PasswordChangeForm if user.has_usable_password() else forms.SetPasswordForm
