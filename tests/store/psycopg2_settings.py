"""The tests' settings, as in a project that has psycopg2. Django would prefer psycopg if it found that."""

import sys
from importlib import import_module

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES

del DATABASES["default"]["OPTIONS"]["pool"]

_psycopg, sys.modules["psycopg"] = import_module("psycopg"), None
assert import_module("django.db.backends.postgresql.base").Database.__name__ == "psycopg2"
sys.modules["psycopg"] = _psycopg
