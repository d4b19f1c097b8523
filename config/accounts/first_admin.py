"""The admin that a new site starts with. They have no password, and come in by a link."""

import itertools

from django.contrib.auth.models import User

NAME = "admin"


def existing() -> User | None:
    return User.objects.filter(is_superuser=True).order_by("id").first()


def create_if_missing() -> User | None:
    """The new admin, or None if the site has one. Call this under the lock of `serve.migrated`."""
    if existing():
        return None
    # A user who has the name already is not promoted: their tokens would be an admin's.
    names = itertools.chain([NAME], (f"{NAME}{number}" for number in itertools.count(2)))
    free = next(name for name in names if not User.objects.filter(username=name).exists())
    return User.objects.create_superuser(free)
