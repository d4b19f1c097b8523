from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import connections

from ...server import start


class Command(BaseCommand):
    help = "Migrate the database and serve the site with Daphne."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        call_command("migrate", verbosity=0, interactive=False)
        try:
            listener = start.listen(host, port)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host}:{port}: {error}") from None
        connections.close_all()
        start.run(
            listener, lambda: print(f"Serving on http://{host}:{listener.getsockname()[1]}/", flush=True)
        )
