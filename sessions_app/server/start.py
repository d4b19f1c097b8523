"""Opening the port and running one worker on it. Importing this needs no Django set-up."""

import resource
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

BACKLOG = 4096


class Port(NamedTuple):
    listener: socket.socket
    behind_proxy: bool  # every connection comes from a proxy that sets X-Forwarded-For


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def prepare_process() -> None:
    """Call this before anything imports Daphne, which would settle on a slower loop."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if "twisted.internet.reactor" not in sys.modules:
        from . import reactor

        reactor.install()


def application() -> Any:
    path = getattr(settings, "ASGI_APPLICATION", None)
    try:
        app = import_string(path) if path else import_string("sessions_app.asgi.get_asgi_application")()
    except ImportError as error:
        raise ImproperlyConfigured(f"Cannot import ASGI_APPLICATION: {error}") from error
    if settings.DEBUG and apps.is_installed("django.contrib.staticfiles"):  # as `runserver` does
        return ASGIStaticFilesHandler(app)
    return app


def run(app: Any, port: Port, on_start: Callable[[], None] | None = None) -> None:
    from .daphne_server import DrainingServer

    DrainingServer(app, port, on_start).run()
