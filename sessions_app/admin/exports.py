"""Logs as downloads that `replay_session` can play."""

import io
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponseBase

from ..errors import Forbidden
from ..models import Session
from ..store import log_file
from ..store.access import Caller
from ..web.download import Reader, download


def staff_reader(request: HttpRequest, may: Callable[[HttpRequest], bool]) -> Reader:
    """For a download that goes on while `may` holds. Its view must begin with `recheck_reply`."""

    def check(again: HttpRequest, _: Caller) -> None:
        if not may(again):
            raise Forbidden("You may no longer read this.")

    return Reader(Caller(request.user), check, lambda again: Caller(again.user))


def of(request: HttpRequest, session_ids: list[UUID], may: Callable[[HttpRequest], bool]) -> HttpResponseBase:
    """One session's file, or an archive of several."""
    send = partial(download, request, staff_reader(request, may), counted=False)
    if len(session_ids) > 1:
        return send(_archive(session_ids), "sessions.zip", "application/zip")
    return send(log_file.lines(session_ids[0]), f"session-{session_ids[0]}.jsonl", "application/jsonl")


class _Outlet(io.RawIOBase):
    """A file that cannot seek, so `zipfile` never goes back to what has been taken from it."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: Any) -> int:
        self._written.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        taken, self._written = b"".join(self._written), []
        return taken


def _archive(session_ids: list[UUID]) -> Iterator[bytes]:
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w", zipfile.ZIP_DEFLATED) as archive:
        for session_id in session_ids:
            lines = log_file.lines(session_id)
            try:
                header = next(lines)
            except Session.DoesNotExist:
                archive.writestr(f"session-{session_id}.txt", "It was deleted during the export.\n")
                continue
            with archive.open(f"session-{session_id}.jsonl", "w") as member:
                member.write(header.encode())
                for line in lines:
                    member.write(line.encode())
                    yield outlet.take()
            yield outlet.take()
    yield outlet.take()
