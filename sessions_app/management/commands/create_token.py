from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from ...models import Token
from ...protocol.text import clean
from ...store import tokens

FIGURES = ["view_usagerecord", "view_worker"]
SESSIONS = ["view_session", "view_event"]


class Command(BaseCommand):
    help = "Print a new API token for a user, who is created if missing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument(
            "--staff", action="store_true", help="let them view every session, and the figures"
        )
        parser.add_argument(
            "--metrics", action="store_true", help="let them view only the figures, as at /metrics"
        )

    @transaction.atomic
    def handle(self, *args: Any, user: str, staff: bool, metrics: bool, **options: Any) -> None:
        account = self._account(clean(user).strip())
        if not account.is_active:
            raise CommandError(f"{user} is inactive, so a token would not work.")
        if staff or metrics:
            account.is_staff = True
            account.save(update_fields=["is_staff"])
            viewing = [*FIGURES, *SESSIONS] if staff else FIGURES
            account.user_permissions.add(
                *Permission.objects.filter(content_type__app_label="sessions_app", codename__in=viewing)
            )
        self.stdout.write(tokens.issue(Token(user=account)))

    def _account(self, name: str) -> Any:
        users: Any = get_user_model()
        name = users.normalize_username(name)
        if existing := users._default_manager.filter(**{users.USERNAME_FIELD: name}).first():
            return existing
        account = users(**{users.USERNAME_FIELD: name})
        try:
            users._meta.get_field(users.USERNAME_FIELD).clean(name, account)
        except ValidationError as error:
            raise CommandError(f"Cannot create the user {name!r}: {' '.join(error.messages)}") from None
        account.set_unusable_password()
        account.save()
        return account
