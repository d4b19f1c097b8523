from typing import Any

from django.core.management import call_command

from sessions_app.management.commands import create_token


class Command(create_token.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        call_command("migrate", verbosity=0, interactive=False)
        super().handle(*args, **options)
