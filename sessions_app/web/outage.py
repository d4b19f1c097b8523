"""503 for ordinary pages, such as sign-in and the admin site, while the database is away."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from ..errors import Unavailable
from ..store import outages


class OutageMiddleware(MiddlewareMixin):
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
