"""503 for ordinary pages, such as sign-in and the admin site, while the database is away."""

from time import monotonic

from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from ..errors import Unavailable
from ..store import outages
from ..store.connection import IDLE_SECONDS


class OutageMiddleware(MiddlewareMixin):
    _checked_at = 0.0

    def process_request(self, request: HttpRequest) -> None:
        """Replace the pool's dead connections. After a restart, each would otherwise fail one request.

        `CONN_HEALTH_CHECKS` sleeps between two of them, and so times out on a pool that was full.
        """
        if monotonic() - self._checked_at > IDLE_SECONDS and (pool := getattr(connection, "pool", None)):
            self._checked_at = monotonic()
            pool.check()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if outages.is_outage(error):
            outages.recover_from(error)
            error = Unavailable()
        if not isinstance(error, Unavailable):
            return None
        headers = {"Retry-After": str(error.retry_after), "Cache-Control": "no-store"}
        if request.method == "GET":
            headers["Refresh"] = "3"  # the page comes back by itself
        return HttpResponse(error.message, "text/plain; charset=utf-8", 503, headers=headers)
