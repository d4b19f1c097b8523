"""How workers on one machine see that another has died: each keeps a file locked.

The kernel drops that lock when the process ends, and at no other time. The files lie beside a SQLite
database, which containers may share, or else in the temporary folder.
"""

import contextlib
import fcntl
import logging
import os
import tempfile
import time
from pathlib import Path
from uuid import UUID

from django.db import connection

from . import db

logger = logging.getLogger(__name__)

LITTER_SECONDS = 3600


def hold(worker_id: UUID) -> int | None:
    """Lock a new file for as long as the returned descriptor is open."""
    try:
        descriptor = os.open(_path(worker_id.hex), os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        logger.warning("Without a lock file, this worker's death may take a lease to notice: %s", error)
        return None
    return descriptor


def is_alive(worker_id: UUID) -> bool | None:
    """None if its file is not here, as for a worker on another host."""
    try:
        return _is_locked(_path(worker_id.hex))
    except OSError:
        return None


def remove(worker_id: UUID) -> None:
    with contextlib.suppress(OSError):
        _path(worker_id.hex).unlink()


def sweep() -> None:
    """Remove old files of dead workers whose lease nobody on this machine ended."""
    with contextlib.suppress(OSError):
        pattern = _path("?" * 32)
        for path in pattern.parent.glob(pattern.name):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - LITTER_SECONDS and not _is_locked(path):
                    path.unlink()


def _path(name: str) -> Path:
    on_disk = db.SQLITE and not connection.is_in_memory_db()  # type: ignore[attr-defined]
    folder = Path(connection.settings_dict["NAME"]).parent if on_disk else Path(tempfile.gettempdir())
    return folder / f".unbroken-worker-{name}"


def _is_locked(path: Path) -> bool:
    # Any user can put a link, a pipe or a file of this name into the temporary folder.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(path)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
