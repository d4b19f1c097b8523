"""Checks of the project around the app: its database, channel layer, middleware and server."""

import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.db import DEFAULT_DB_ALIAS, connection, router

from ..models import Session
from ..runtime.hints import LAYER

PUB_SUB = "channels_redis.pubsub.RedisPubSubChannelLayer"
ASGI_LINE = "from sessions_app.asgi import get_asgi_application"


def check_database(**_: Any) -> list[CheckMessage]:
    return list(_database_faults(connection.vendor, connection.settings_dict))


def _database_faults(vendor: str, database: dict[str, Any]) -> Iterator[CheckMessage]:
    if vendor not in ("sqlite", "postgresql"):
        yield Error(
            f"Unbroken cannot keep its logs in this database ({database['ENGINE']}).",
            "Make the default database SQLite or PostgreSQL.",
            id="unbroken.E006",
        )
    elif {router.db_for_read(Session), router.db_for_write(Session)} != {DEFAULT_DB_ALIAS}:
        yield Error(
            "A database router sends Unbroken's tables away from the default database.",
            "Route reads and writes of sessions_app to 'default'. A replica would show readers an old log.",
            id="unbroken.E007",
        )
    elif vendor == "postgresql":
        if database["OPTIONS"].get("pool") and not find_spec("psycopg_pool"):
            yield _missing_extra("The database's connection pool", "postgres")
    elif database["NAME"] == ":memory:":
        yield Warning(
            "Each thread has an in-memory SQLite database of its own, so answers cannot be stored.",
            "Give the database a file as its NAME.",
            id="unbroken.W002",
        )
    elif re.search(r"synchronous\W+(off|normal|0|1)", database["OPTIONS"].get("init_command", ""), re.I):
        yield Warning(
            "With this SQLite 'synchronous', a power cut can take back an event that a reader has seen.",
            "Use 'PRAGMA synchronous=FULL' in the database's init_command.",
            id="unbroken.W003",
        )


def _missing_extra(what: str, extra: str) -> Error:
    return Error(
        f"{what} needs the `{extra}` extra.", f"pip install 'django-unbroken[{extra}]'", id="unbroken.E008"
    )


def check_channel_layer(**_: Any) -> list[CheckMessage]:
    backend = getattr(settings, "CHANNEL_LAYERS", {}).get(LAYER, {}).get("BACKEND", "")
    if backend.startswith("channels_redis.") and not find_spec("channels_redis"):
        return [_missing_extra("Redis", "redis")]
    if backend.endswith((".RedisChannelLayer", ".InMemoryChannelLayer")):
        message = f"The channel layer '{LAYER}' cannot carry hints between workers reliably with {backend}."
        return [Warning(message, f"Use {PUB_SUB}, or no such layer.", id="unbroken.W004")]
    return []


def check_serving(**_: Any) -> list[CheckMessage]:
    return list(_serving_faults())


def _serving_faults() -> Iterator[CheckMessage]:
    if sys.argv[1:2] == ["runserver"] and not apps.is_installed("daphne"):
        yield Warning(
            "This runserver speaks WSGI, under which no answer can run.",
            "Use the serve command, or put 'daphne' first in INSTALLED_APPS and set ASGI_APPLICATION.",
            id="unbroken.W005",
        )
    module = (getattr(settings, "ASGI_APPLICATION", None) or "").rpartition(".")[0]
    if not module and settings.WSGI_APPLICATION:
        yield Warning(
            "The project has a WSGI_APPLICATION and no ASGI_APPLICATION, and no answer can run under WSGI.",
            f"Put '{ASGI_LINE}' in asgi.py, name its application in ASGI_APPLICATION, and serve that.",
            id="unbroken.W005",
        )
    elif module and _uses_only_djangos_handler(module):
        yield Warning(
            f"{module} uses Django's own ASGI handler, under which no answer can run.",
            f"Replace its import of get_asgi_application with '{ASGI_LINE}'.",
            id="unbroken.W006",
        )


def _uses_only_djangos_handler(module: str) -> bool:
    # By its source, because importing it would load the whole server.
    try:
        spec = find_spec(module)
        source = Path(spec.origin or "").read_bytes() if spec else b""
    except ImportError, OSError:
        return False
    return b"django.core.asgi" in source and not re.search(
        rb"(?m)^[^#\n]*sessions_app(\.| import )asgi", source
    )
