"""`manage.py` in a checkout, and `unbroken` when installed."""

import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import DatabaseError


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{__package__}.settings")
    try:
        # Django would put a fault in the settings off, and then fail with a traceback.
        import_module(os.environ["DJANGO_SETTINGS_MODULE"])
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except DatabaseError as error:
        if "--traceback" in sys.argv:
            raise
        from sessions_app.store.diagnosis import explain  # it needs the settings

        sys.exit(explain(error))
