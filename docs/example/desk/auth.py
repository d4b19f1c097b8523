"""Who is calling, and for which organisation."""

from contextlib import suppress

from django.core.exceptions import PermissionDenied
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from sessions_app import api

from .models import Organisation
from .tenants import tenant


def user_of(request):
    """The user of `Authorization: Token KEY`. Without that header, Django's sign-in counts."""
    try:
        user, _ = TokenAuthentication().authenticate(request) or (None, None)
    except AuthenticationFailed as error:
        raise api.Refusal(401, "bad_token", str(error)) from None
    return user


def organisation_of(request):
    if request.organisation is None:
        raise PermissionDenied("You belong to no organisation.")
    return request.organisation.slug


def tenant_middleware(get_response):
    def middleware(request):
        request.organisation = None
        with suppress(api.Refusal):  # the view refuses a bad token, in its own format
            user = user_of(request) or request.user
            if user.is_authenticated:
                request.organisation = Organisation.objects.filter(members=user).first()
        with tenant(request.organisation):
            return get_response(request)

    return middleware
