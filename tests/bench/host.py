"""The settings of a typical host project: the bundled ones, and one synchronous middleware of its own."""

import threading

from config.settings import *  # noqa: F403
from config.settings import MIDDLEWARE

MIDDLEWARE = [*MIDDLEWARE, f"{__name__}.tenant"]

current = threading.local()


def tenant(get_response):
    def middleware(request):
        current.tenant = request.get_host()
        return get_response(request)

    return middleware
