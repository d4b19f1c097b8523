from django.contrib.auth.models import User
from django.db import connection

from sessions_app.api import tool
from tests.tools import tenant_backend

unfinished = []

LEFTOVERS = {
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()": 0,
    "SELECT count(*) FROM pg_cursors": 0,
    "SELECT coalesce(current_setting('app.tenant', true), '')": "",
    "SELECT to_regclass('pg_temp.scratch')": None,
    "SELECT current_user": "postgres",
    "SHOW search_path": '"$user", public',
    "SHOW transaction_read_only": "off",
}


def _value(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.description and cursor.fetchone()[0]


@tool
def leave(what: str) -> dict:
    """Says what it finds on its connection, and then leaves something there."""
    found = [query for query, clean in LEFTOVERS.items() if _value(query) != clean]
    found += ["an attribute"] if hasattr(connection, "tenant") else []
    process = _value("SELECT pg_backend_pid()")
    connection.tenant = "acme"
    if what == "an iterator":
        unfinished.append(rows := User.objects.iterator(chunk_size=1))
        next(rows)
    elif what == "a mode":
        connection.connection.read_only = True
    elif what == "a handler":
        connection.connection.add_notice_handler(print)
    else:
        _value(what)
    return {"found": found, "process": process}


@tool
def elsewhere(database: str) -> str:
    """As a project with a database for each tenant."""
    if connection.settings_dict["ENGINE"] == tenant_backend.__name__:
        connection.tenant = database
    else:
        connection.settings_dict["NAME"] = database
    return _value("SELECT current_database()")
