from django.db import connection
from django.http import HttpRequest, HttpResponse

from ..runtime import worker
from ..store import db
from .endpoint import json_reply, public_endpoint


async def _readiness(request: HttpRequest) -> HttpResponse:
    """Whether this worker can take a new session."""
    await worker.current().ready()
    await db.read(_reach_database)
    return json_reply({"status": "ok"})


def _reach_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


healthz = public_endpoint(GET=_readiness, HEAD=_readiness)
