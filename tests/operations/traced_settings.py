"""The bundled project, with each statement on SQLite noted in a file, as a line of JSON."""

import json

from django.db.backends.signals import connection_created
from django.dispatch import receiver

from config.settings import *  # noqa: F403
from config.settings import DATA_DIR

_statements = (DATA_DIR / "statements.jsonl").open("ab", buffering=0)


@receiver(connection_created)
def trace(connection, **_):
    connection.connection.set_trace_callback(lambda text: _statements.write(f"{json.dumps(text)}\n".encode()))
