"""A host project's way in: use this `get_asgi_application` in place of Django's."""

import sys
from typing import TYPE_CHECKING

import django

if TYPE_CHECKING:
    from django.core.handlers.asgi import ASGIHandler


def get_asgi_application() -> "ASGIHandler":
    django.setup(set_prefix=False)
    # These need the app registry, which is ready only now.
    from .server.hooks import follow_reactor
    from .web.handler import Handler

    if "daphne.server" in sys.modules:
        follow_reactor()
    return Handler()
