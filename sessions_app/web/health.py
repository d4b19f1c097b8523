from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse

from ..errors import Refusal
from ..runtime import worker
from ..store import db
from .endpoint import json_reply, refusal_reply, require_asgi


@non_atomic_requests
@login_not_required
async def healthz(request: HttpRequest) -> HttpResponse:
    """Whether this worker can take a new session."""
    try:
        require_asgi(request)
        await worker.current().ready()
        await db.read(_reach_database)
    except Refusal as refusal:
        return refusal_reply(refusal)
    return json_reply({"status": "ok"})


def _reach_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
