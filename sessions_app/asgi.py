"""A host project's way in: use this `get_asgi_application` in place of Django's."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import django

if TYPE_CHECKING:
    from django.core.handlers.asgi import ASGIHandler


def get_asgi_application(*, secret_paths: Iterable[str] = (), limit_all_bodies: bool = False) -> ASGIHandler:
    """What follows any of `secret_paths` in a request's path stays out of the server's access log.

    With `limit_all_bodies`, `MAX_BODY_BYTES` holds for the project's own views too.
    """
    django.setup(set_prefix=False)
    # These need the app registry, which is ready only now.
    from .server import access_log, hooks

    access_log.hide(secret_paths)
    if "daphne.server" in sys.modules:
        hooks.follow_reactor()
    return hooks.Application(limit_all_bodies)
