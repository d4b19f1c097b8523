"""One line on why the database cannot be used, and what to do about it."""

import os
import shutil
from pathlib import Path

from django.db import Error, connection

from . import db

FULL_BELOW_BYTES = 2**20

_MIGRATE = "Run `migrate`."
_RESTORE = "The file is damaged, or is no database: restore a backup, or move the file away to start empty."
# By words of the message, because a connection that fails has no error code.
_CURES = {
    "no such table": _MIGRATE,
    "no such column": _MIGRATE,
    "not a database": _RESTORE,
    "malformed": _RESTORE,
    "is locked": "End the other program that is writing to it, and try again.",
    "password": "Check the user and the password. In a URL, write % as %25.",
    "pg_hba.conf": "Let this host and user in, in the server's pg_hba.conf.",
    'FATAL: database "': "Create the database, or correct its name.",
    'FATAL: role "': "Create the user, or correct its name.",
    "does not exist": _MIGRATE,
    "permission denied": "Make this user the database's owner, or grant it the right.",
    "must be owner": "Connect as the user who owns the tables.",
    "read-only transaction": "Connect to the primary server, not to a replica.",
    "too many": "Raise max_connections, or put PgBouncer before the server.",
    "connection slots": "Raise max_connections, or put PgBouncer before the server.",
    "No space left": "Free space on the server's disk.",
    "resolve host": "Correct the host's name.",
    "connection": "Start the server, or correct its host and port.",
}


def explain(error: Error) -> str:
    cause = " ".join(str(_hidden_by_pool(error)).partition("\n")[0].split()).rstrip(".")
    cure = next((cure for words, cure in _CURES.items() if words in cause), "")
    name = connection.settings_dict["NAME"]
    if db.SQLITE and not cure:
        cure = _cure_for_file(Path(name))
    return f"Cannot use the database {name}: {cause}. {cure}".strip()


def _hidden_by_pool(error: Error) -> Error:
    """A pool reports only that it got no connection in time, so connect once without it."""
    if type(error.__cause__).__name__ == "PoolTimeout":
        db.own_connection()
        try:
            connection.ensure_connection()
        except Error as cause:
            return cause
    return error


def _cure_for_file(file: Path) -> str:
    """SQLite has the same few words for all of these."""
    folder = file.absolute().parent
    if not os.path.isdir(folder):  # noqa: PTH112 (`Path.is_dir` raises for a folder that is closed to us)
        return f"Create the folder {folder}."
    for path in (folder, *folder.glob(f"{file.name}*")):
        if not os.access(path, os.W_OK):
            return f"{path} is read-only: let this user write to it."
    if file.is_dir():
        return "That is a folder: name a file."
    if shutil.disk_usage(folder).free < FULL_BELOW_BYTES:
        return f"The disk is full: free space in {folder}."
    return ""
