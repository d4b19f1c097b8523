from typing import Any

from sessions_app.management.commands import create_token, serve


class Command(create_token.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        with serve.migrated():
            super().handle(*args, **options)
