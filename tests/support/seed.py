"""Run in a new site: migrate it, and add the users that tests sign in as."""

import hashlib

USERS = ("alice", "bob", "admin")
PASSWORD = "a password for tests"


def token_of(user):
    return f"ub_test_{user}"


def seed():
    import django

    django.setup()
    from django.contrib.auth import get_user_model
    from django.contrib.auth.hashers import make_password
    from django.core.management import call_command

    from sessions_app.models import Token

    call_command("migrate", verbosity=0)
    password = make_password(PASSWORD)
    for name in USERS:
        is_admin = name == "admin"
        user = get_user_model().objects.create(
            username=name, password=password, is_staff=is_admin, is_superuser=is_admin
        )
        Token.objects.create(user=user, digest=hashlib.sha256(token_of(name).encode()).hexdigest())


if __name__ == "__main__":
    seed()
