import time
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from ...conf import config
from ...store import db, retention
from ...store.removal import Removed

REPORT_SECONDS = 2


def _described(removed: Removed) -> str:
    return ", ".join(
        f"{count:,} {noun.removesuffix('s') if count == 1 else noun}"
        for noun, count in removed._asdict().items()
    )


class Command(BaseCommand):
    help = "Apply KEEP_EVENTS_DAYS and KEEP_CONVERSATIONS_DAYS now, and purge deleted conversations."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="only count what would be removed")

    def handle(self, *args: Any, dry_run: bool, verbosity: int, **options: Any) -> None:
        self._removed, self._quiet = Removed(), not verbosity
        if config().keep_events_days is None and config().keep_conversations_days is None:
            self._say("Neither KEEP_EVENTS_DAYS nor KEEP_CONVERSATIONS_DAYS is set, so nothing expires.")
        try:
            due = retention.due()
            self._say(f"{'Would remove' if dry_run else 'To remove'}: {_described(due)}.")
            if not dry_run:
                self._prune()
                self._say(f"Removed: {_described(self._removed)}.")
        except (DatabaseError, KeyboardInterrupt) as error:
            cause = str(error).strip() or "interrupted"
            raise CommandError(
                f"Stopped ({cause}) after removing {_described(self._removed)}. It is safe to run again."
            ) from None

    def _prune(self) -> None:
        reported = began = time.monotonic()
        for batch in retention.prune():
            self._removed, now = self._removed.plus(batch), time.monotonic()
            if now - reported > REPORT_SECONDS:
                self._say(f"So far: {_described(self._removed)}.")
                reported = now
            if db.SQLITE:
                # A worker that waits for the one write lock tries again after about as long as it has waited.
                time.sleep(min(now - began, 0.1) + 0.005)
            began = time.monotonic()

    def _say(self, line: str) -> None:
        if not self._quiet:
            self.stdout.write(line)
            self.stdout.flush()
