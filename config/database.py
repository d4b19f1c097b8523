"""The bundled project's database: a file in the data folder, or what DATABASE_URL names."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from . import environment as env

SCHEMES = ["postgres", "postgresql", "pgsql", "sqlite"]
SQLITE_OPTIONS = {
    "timeout": 5,
    # Small pages, because each event writes one. FULL, because with NORMAL a power cut can take
    # back an event that a reader has seen.
    "init_command": "PRAGMA page_size=2048; PRAGMA synchronous=FULL",
}
POSTGRES_OPTIONS = {
    # Without the short reconnect, the pool would back off for up to a minute after an outage.
    "pool": {"min_size": 1, "max_size": 8, "timeout": 3, "reconnect_timeout": 1},
    "connect_timeout": 3,
    # A host that vanishes is noticed in seconds, not in a quarter of an hour.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def database(data_dir: Path) -> dict[str, Any]:
    url = env.url("DATABASE_URL", "postgres://USER:PASSWORD@HOST/NAME or sqlite:///PATH", SCHEMES)
    if not url:
        name = env.private_file(data_dir / "db.sqlite3")
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": SQLITE_OPTIONS}
    parsed = dj_database_url.parse(url)
    sqlite = parsed["ENGINE"].endswith("sqlite3")
    if not sqlite and not parsed["NAME"] and "service" not in (parsed.get("OPTIONS") or {}):
        raise ImproperlyConfigured("DATABASE_URL names no database: end it with /NAME.")
    if not sqlite and not find_spec("psycopg_pool"):
        raise ImproperlyConfigured("DATABASE_URL needs the `postgres` extra of django-unbroken: install it.")
    defaults: dict[str, Any] = SQLITE_OPTIONS if sqlite else POSTGRES_OPTIONS
    return {**parsed, "OPTIONS": defaults | (parsed.get("OPTIONS") or {})}
