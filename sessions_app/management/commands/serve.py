import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import Error, connection, connections
from django.db.migrations.executor import MigrationExecutor

from ...models import Worker
from ...server import start
from ...server.port import Port, listen
from ...server.supervisor import supervise
from ...store import db, diagnosis


class Command(BaseCommand):
    help = "Migrate the database and serve the site with Daphne."
    needed_apps = ["sessions_app"]  # those that must be migrated, even with --no-migrate

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on.")
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free port.")
        parser.add_argument("--workers", type=int, default=1, help="Processes that share the port.")
        parser.add_argument(
            "--no-migrate",
            dest="migrate",
            action="store_false",
            help="Leave the database as it is, and refuse to start if Unbroken's tables are behind.",
        )
        parser.add_argument(
            "--proxy-headers",
            action="store_true",
            help="Take the client's address from X-Forwarded-For. Only if a proxy alone can reach the port.",
        )

    def announce(self, url: str) -> None:
        """Called once: after migrating and binding, before serving, and by one `serve` at a time."""
        self.stdout.write(f"Serving on {url}")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        if workers < 1:
            raise CommandError("--workers must be at least 1.")
        start.prepare_process()
        self.check(tags=["unbroken.slow"], include_deployment_checks=True)
        application = start.application()  # here too with several workers, so that a fault shows once
        try:
            listener = listen(host.strip("[]"), port)
        except (OSError, OverflowError, TypeError) as error:
            raise CommandError(f"Cannot listen on {host}:{port}: {error}") from None
        with migrated() if options["migrate"] else _found_migrated(self.needed_apps):
            _require_writable()
            self.announce(_url(host.strip("[]"), listener.getsockname()[1]))
        self.stdout.flush()
        connections.close_all()
        shared = Port(listener, options["proxy_headers"])
        if workers == 1:
            start.run(application, shared)
        else:
            if not db.SQLITE:
                connection.close_pool()  # type: ignore[attr-defined]
            supervise(shared, workers)


def _url(host: str, port: int) -> str:
    """Where a browser on this machine finds the server."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextlib.contextmanager
def migrated() -> Iterator[None]:
    """Migrate, and run the block before any other process may."""
    with _explaining_faults(), _one_at_a_time():
        call_command("migrate", verbosity=0, interactive=False)
        yield


@contextlib.contextmanager
def _found_migrated(app_labels: list[str]) -> Iterator[None]:
    with _explaining_faults(), _one_at_a_time():
        executor = MigrationExecutor(connection)
        newest = [node for node in executor.loader.graph.leaf_nodes() if node[0] in app_labels]
        if plan := executor.migration_plan(newest):
            missing = ", ".join(str(migration) for migration, _ in plan[:3]) + ", …" * (len(plan) > 3)
            raise CommandError(f"The database lacks {missing}. Run `migrate`, or leave out --no-migrate.")
        yield


@contextlib.contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise CommandError(diagnosis.explain(error)) from error


def _require_writable() -> None:
    """A worker would wait for ever for a read-only database, as it does for one that is away."""
    Worker.objects.filter(name="").update(name="")


@contextlib.contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Servers that start together on a new database must not both migrate it."""
    if db.SQLITE:
        connection.ensure_connection()  # first, so that a missing folder is the database's error
        # The folder: closing a second handle on the file would drop SQLite's own locks.
        folder = os.open(Path(connection.settings_dict["NAME"]).parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
        return
    # In a transaction, which a connection pooler keeps whole, on a connection that migrations do not use.
    with contextlib.closing(connection.copy()) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended('unbroken migrate', 0))")
        try:
            yield
        finally:
            holder.rollback()
