"""Settings from environment variables, a `.env` file and the data folder."""

import contextlib
import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

import dotenv
import platformdirs
from django.core.exceptions import ImproperlyConfigured

PREFIX = "UNBROKEN_"
LISTS = {"SUBJECT_MODELS", "TOOLS", "CORS_ORIGINS"}
JSON_VALUES = {"ASSISTANTS", "MODELS", "MCP_SERVERS"}
SWITCHES = {"GUESTS"}

try:
    # With an explicit path: the default would search upwards from wherever this file is installed.
    dotenv.load_dotenv(Path.cwd() / ".env", encoding="utf-8-sig")
except UnicodeError:
    raise ImproperlyConfigured("Save .env as UTF-8: it is in another encoding.") from None


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def items(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def switch(name: str) -> bool:
    value = text(name, "off").lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ImproperlyConfigured(f"{name} must be on or off, not {value!r}.")
    return value in ("1", "true", "yes", "on")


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
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use UNBROKEN_DATA_DIR: {error}") from None
    return folder


def private_file(path: Path, content: str = "") -> Path:
    """Create the file if it is missing, for its owner alone, and whole even if two processes race."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, contextlib.suppress(FileExistsError):
            draft.write(content)
            draft.flush()
            path.hardlink_to(draft.name)
    return path


def secret_key(folder: Path) -> str:
    return (
        text("DJANGO_SECRET_KEY")
        or private_file(folder / "secret_key", secrets.token_urlsafe(50)).read_text().strip()
    )
