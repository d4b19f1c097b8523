"""The current organisation, and a manager that sees only its rows."""

from contextlib import contextmanager
from contextvars import ContextVar

from django.db import models

_current = ContextVar("organisation", default=None)


@contextmanager
def tenant(organisation):
    token = _current.set(organisation)
    try:
        yield
    finally:
        _current.reset(token)


def current_organisation():
    if (organisation := _current.get()) is None:
        raise RuntimeError("No organisation is active. Use `with tenant(organisation)`.")
    return organisation


class TenantManager(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(organisation=current_organisation())
