"""Settings from environment variables, a `.env` file and the data folder."""

import contextlib
import errno
import json
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dotenv
import platformdirs
from django.core.exceptions import ImproperlyConfigured

PREFIX = "UNBROKEN_"
LISTS = {"SUBJECT_MODELS", "TOOLS", "CORS_ORIGINS"}
JSON_VALUES = {"ASSISTANTS", "MODELS", "MCP_SERVERS", "PARAMS"}
SWITCHES = {"GUESTS", "TRACE_CONTENT"}

try:
    # With an explicit path: the default would search upwards from wherever this file is installed.
    dotenv.load_dotenv(Path.cwd() / ".env", encoding="utf-8-sig")
except UnicodeError:
    raise ImproperlyConfigured("Save .env as UTF-8: it is in another encoding.") from None
except OSError as error:
    raise ImproperlyConfigured(f"Cannot read .env: {error.strerror}. Let this user read it.") from None


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def items(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def switch(name: str) -> bool:
    value = text(name, "off").lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ImproperlyConfigured(f"{name} must be on or off, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def log_level(name: str) -> str:
    value = text(name, "INFO").upper()
    if value not in logging.getLevelNamesMapping():
        raise ImproperlyConfigured(f"{name} must be DEBUG, INFO, WARNING or ERROR, not {value!r}.")
    return value


def url(name: str, example: str, schemes: list[str]) -> str:
    """No message quotes the value, which holds a password."""
    value = text(name)
    if value and value.partition("://")[0].lower() not in schemes:
        raise ImproperlyConfigured(f"{name} must look like {example}.")
    if not value.startswith(("sqlite:", "unix:")) and not _splits_as_meant(value):
        raise ImproperlyConfigured(
            f"{name} must look like {example}, with any port in digits."
            " In a password, write # as %23, / as %2F, ? as %3F, [ as %5B and ] as %5D."
        )
    return value


def _splits_as_meant(address: str) -> bool:
    """One of `#/?` in a password ends the host early, and leaves the `@` in what follows."""
    try:
        parts = urlsplit(address)
        _ = parts.port
    except ValueError:
        return False
    after_host = parts.path or parts.query if parts.netloc else ""
    return "#" not in address and "@" not in after_host


def _json(name: str) -> Any:
    try:
        return json.loads(text(name))
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} is not JSON: {error}") from None


def unbroken() -> dict[str, Any]:
    """The `UNBROKEN` setting, from every `UNBROKEN_<NAME>` variable."""
    found = {}
    for variable in os.environ:
        if variable.startswith(PREFIX) and text(variable):
            name = variable.removeprefix(PREFIX)
            read = (
                items
                if name in LISTS
                else _json
                if name in JSON_VALUES
                else switch
                if name in SWITCHES
                else text
            )
            found[name] = read(variable)
    return found


def data_dir() -> Path:
    folder = Path(text("UNBROKEN_DATA_DIR", platformdirs.user_data_dir("unbroken"))).expanduser().absolute()
    with _using(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def private_file(path: Path, content: str = "") -> Path:
    """Create the file if it is missing, for its owner alone, and whole even if two processes race."""
    with _using(path.parent), contextlib.suppress(FileExistsError):
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(content)
                draft.flush()
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
    return path


def secret_key(folder: Path) -> str:
    if given := text("DJANGO_SECRET_KEY"):
        return given
    file = private_file(folder / "secret_key", secrets.token_urlsafe(50))
    with _using(file):
        stored = file.read_text(errors="replace").strip()
    if not stored:
        raise ImproperlyConfigured(f"{file} is empty. Restore it, or delete it, which signs everyone out.")
    return stored


@contextlib.contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cure = "Free space there" if full else "Let this user read and write there"
        raise ImproperlyConfigured(
            f"Cannot use {path}: {error.strerror}. {cure}, or set UNBROKEN_DATA_DIR to another folder."
        ) from None
