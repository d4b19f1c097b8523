"""Running one worker on an open port. Importing this needs no Django set-up."""

import resource
import sys
from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from .port import Port
from .static_files import StaticFiles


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
    if not (apps.is_installed("django.contrib.staticfiles") and settings.STATIC_URL):
        return app
    # With DEBUG all of a project's static files are served, as by `runserver`.
    return ASGIStaticFilesHandler(app) if settings.DEBUG else StaticFiles(app)


def run(app: Any, port: Port, on_start: Callable[[], None] | None = None) -> None:
    from .daphne_server import DrainingServer

    DrainingServer(app, port, on_start).run()
