from django.http import HttpRequest, HttpResponse

from ..runtime import from_threads
from ..store import sql
from .endpoint import json_reply, public_endpoint
from .routes import URGENT, on
from .visit import worker_of


@on(URGENT)
def _readiness(request: HttpRequest) -> HttpResponse:
    """Whether this worker can take a new session."""
    if worker := worker_of(request):
        from_threads.require_ready(worker)
    sql.rows("SELECT 1")
    return json_reply({"status": "ok"})


healthz = public_endpoint(GET=_readiness, HEAD=_readiness)
