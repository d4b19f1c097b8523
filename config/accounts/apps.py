import logging

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = str(__package__)
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from .links import hide_secrets

        # These log a request's path: after a fault, and under `runserver`.
        for name in ("django.request", "django.server", "django.channels.server"):
            logging.getLogger(name).addFilter(hide_secrets)
