import io
import math
import os
import sys
import time
import zipfile
import zlib
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from ...models import Session
from ...protocol.events import Record
from ...store import log_file, verify
from ...store.log import Entry
from ...store.recording import Recording, id_range, undeleted_sessions
from ..terminal import Transcript, attachments, harmless, without_withdrawn

POLL_SECONDS = 0.1


def _cursor(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _speed(text: str) -> float:
    try:
        speed = float(text)
    except ValueError:
        speed = math.nan
    if not speed >= 0.001:
        raise ArgumentTypeError(f"{text!r} is not a number of at least 0.001")
    return speed


class Command(BaseCommand):
    help = "Play a session's log, from the database or from an exported file."
    # A log must be readable where its models and tools are not set up.
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "source",
            metavar="ID",
            help="a session's id or its first eight digits, or an exported log or ZIP file",
        )
        parser.add_argument("--format", choices=["text", "jsonl", "sse"], default="text")
        parser.add_argument("--after", type=_cursor, default=0, metavar="N", help="start after event N")
        parser.add_argument("--speed", type=_speed, metavar="X", help="play at X times the original pace")
        parser.add_argument("--follow", action="store_true", help="go on until a live session ends")
        parser.add_argument("--verify", action="store_true", help="check the invariants and the saved fold")

    def handle(self, *args: Any, source: str, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        try:
            self._replay(str(source), options)
        except Session.DoesNotExist:
            raise CommandError(
                harmless(f"There is no session {source.strip()}. It may have been deleted.")
            ) from None
        except DatabaseError as error:
            raise CommandError(f"Cannot read the database. Is it running, and migrated? {error}") from None
        except msgspec.DecodeError as error:
            raise CommandError(harmless(f"The log is damaged: {error}")) from None
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:  # such as `| head`; without this, the flush at exit would fail too
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)

    def _replay(self, source: str, options: dict[str, Any]) -> None:
        if session_id := _session_id(source):
            return self._replay_one(Recording.of(session_id), session_id, options)
        if not zipfile.is_zipfile(source):
            return self._replay_one(_parse(source, _read_file(source)), None, options)
        return self._replay_archive(source, options)

    def _replay_archive(self, source: str, options: dict[str, Any]) -> None:
        """Each log in turn: one that is damaged does not keep the others from being read."""
        failed = played = 0
        for name, content in _members(source):
            played += 1
            if options["format"] == "text":
                self._print(harmless(f"[{name}]\n"))
            try:
                self._replay_one(_parse(name, content), None, options)
            except (CommandError, msgspec.DecodeError) as error:
                failed += 1
                self._tell(harmless(f"{name}: {error}"))
        if not played:
            raise CommandError(harmless(f"{source} holds no exported log."))
        if failed:
            raise CommandError(f"{failed} of the {played} logs had faults.")

    def _replay_one(self, recording: Recording, session_id: UUID | None, options: dict[str, Any]) -> None:
        if options["format"] == "text" and not options["after"]:
            self._print(attachments(recording.session.get("files")))
        if recording.pruned:
            self._print_saved(recording, options)
        else:
            self._play(recording, session_id if options["follow"] else None, options)
        if options["verify"]:
            if faults := verify.faults(recording):
                raise CommandError(harmless(f"The log is damaged: {'; '.join(faults)}."))
            self._tell(f"Verified {len(recording.entries):,} events: no faults.")

    def _print_saved(self, recording: Recording, options: dict[str, Any]) -> None:
        if options["format"] != "text" or options["after"]:
            raise CommandError("This session's events were pruned. Without options, its saved answer prints.")
        self._tell("This session's events were pruned. This is its saved answer.")
        if answer := recording.saved_answer:
            transcript = Transcript()
            self._print(transcript.of_answer(answer) + transcript.end_line())

    def _play(self, recording: Recording, followed: UUID | None, options: dict[str, Any]) -> None:
        after, speed, transcript = options["after"], options["speed"], Transcript()
        if after > recording.last_id:
            raise CommandError(f"--after {after} is beyond the log, which has {recording.last_id} events.")
        stored = [entry for entry in recording.entries if entry.record.id > after]
        if speed and stored and not stored[0].at:
            self._tell("This file holds no times, so it plays at once. The admin site's export has them.")
        elif not speed and options["format"] == "text":
            stored = without_withdrawn(stored)
        render = self._renderer(options["format"], transcript)
        try:
            for batch in _paced(stored, speed) if speed else [stored]:
                self._print_all(batch, render)
            for batch in _news(recording, followed) if followed else ():
                self._print_all(batch, render)
        finally:
            self._print(transcript.end_line())
        if not recording.ended:
            self._tell(f"The log stops at event {recording.last_id}, before its terminal event.")

    def _renderer(self, name: str, transcript: Transcript) -> Callable[[Record], str]:
        if name == "text":
            return transcript.of_record
        if name == "jsonl":
            return lambda record: harmless(log_file.readable(record).json) + "\n"
        return (
            (lambda record: harmless(record.frame)) if self.stdout.isatty() else lambda record: record.frame
        )

    def _print_all(self, entries: list[Entry], render: Callable[[Record], str]) -> None:
        self._print("".join(render(entry.record) for entry in entries))

    def _print(self, text: str) -> None:
        self.stdout.write(text, ending="")
        self.stdout.flush()

    def _tell(self, remark: str) -> None:
        self.stderr.write(remark, style_func=str)


def _session_id(source: str) -> UUID | None:
    if not (span := id_range(source)) or os.path.exists(source):  # noqa: PTH110 (a Path may raise)
        return None
    if "/" in source and "://" not in source:  # the path of a file that is missing
        return None
    found = list(undeleted_sessions().filter(id__range=span).values_list("id", flat=True)[:5])
    if len(found) > 1:
        raise CommandError(f"Several sessions begin with {source.strip()}: {', '.join(map(str, found))}.")
    if not found:
        raise Session.DoesNotExist
    return found[0]


def _read_file(source: str) -> bytes:
    try:
        return Path(source).read_bytes()
    except OSError as error:
        message = f"{source} is neither a session's id nor a file that can be read: {error.strerror}."
        raise CommandError(harmless(message)) from None


def _members(source: str) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(source) as archive:
            for name in archive.namelist():
                if name.endswith(".jsonl") and not name.startswith("__MACOSX/"):  # which macOS adds
                    yield name, archive.read(name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise CommandError(harmless(f"{source} is a ZIP file that cannot be read: {error}.")) from None


def _parse(name: str, content: bytes) -> Recording:
    try:
        return log_file.parse(content)
    except log_file.DamagedFile as error:
        raise CommandError(harmless(f"{name} is damaged, or is not an exported log: {error}.")) from None


def _paced(entries: list[Entry], speed: float) -> Iterator[list[Entry]]:
    began = time.monotonic()
    for entry in entries:
        time.sleep(max(0, began + (entry.at - entries[0].at) / 1000 / speed - time.monotonic()))
        yield [entry]


def _news(recording: Recording, session_id: UUID) -> Iterator[list[Entry]]:
    while not recording.ended and not recording.session["answer"]:
        time.sleep(POLL_SECONDS)
        known = len(recording.entries)
        recording.catch_up(session_id)
        yield recording.entries[known:]
