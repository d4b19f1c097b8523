from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, CommandParser

from sessions_app.management.commands import serve
from sessions_app.protocol.text import clean

from ... import first_admin, links


class Command(BaseCommand):
    help = "Print the path of a link that signs a user in. It works once, for ten minutes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")

    def handle(self, *args: Any, user: str, **options: Any) -> None:
        name = User.normalize_username(clean(user).strip())
        with serve.migrated():
            account = User.objects.filter(username=name).first()
            if not account and name == first_admin.NAME:
                account = first_admin.create_if_missing()
        if not account:
            raise CommandError(f"There is no user {name!r}. create_token or createsuperuser makes one.")
        if not account.is_active:
            raise CommandError(f"{name} is inactive, so a link would not work.")
        self.stdout.write(links.issue(account))
