"""Our own static files and the admin site's, from memory, compressed, and with no collectstatic step."""

import asyncio
import gzip
import hashlib
import mimetypes
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage

# A host project's other files may be large, or guarded by its middleware.
FOLDERS = ("sessions_app/", "admin/")
FOR_GOOD = "public, max-age=31536000, immutable"

_NAME = re.compile(r"(?:v-(?P<version>[0-9a-f]+)/)?(?P<name>.*)", re.DOTALL)
_REFUSES_GZIP = re.compile(r"gzip\s*;\s*q=0(\.0*)?\s*(,|$)")


class VersionedStorage(StaticFilesStorage):
    """Puts a digest of all the files before each name, where a script's relative imports inherit it."""

    def url(self, name: str | None) -> str:
        return super().url(name if settings.DEBUG else f"v-{_version()}/{name}")


class _File(NamedTuple):
    plain: bytes
    gzipped: bytes
    digest: str


class StaticFiles:
    """An ASGI application that answers for those files, and passes all else on to `application`."""

    def __init__(self, application: Any) -> None:
        self._application = application
        self._script_name = (settings.FORCE_SCRIPT_NAME or "").rstrip("/")
        self._prefix = urlsplit(settings.STATIC_URL).path.removeprefix(self._script_name)
        self._paths = _paths()
        self._version = _version()
        self._loaded: dict[Path, _File] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        if scope.get("method") in ("GET", "HEAD"):
            path = scope["path"].removeprefix(self._script_name)
            asked = path.startswith(self._prefix) and _NAME.match(path, len(self._prefix))
            if asked and asked["name"] in self._paths:
                # During a deploy, a page of another version may ask: that reply must not be kept.
                return await self._reply(
                    scope, send, self._paths[asked["name"]], asked["version"] == self._version
                )
        return await self._application(scope, receive, send)

    async def _reply(self, scope: Any, send: Any, path: Path, versioned: bool) -> None:
        if settings.DEBUG or path not in self._loaded:
            self._loaded[path] = await asyncio.to_thread(_load, path)
        file = self._loaded[path]
        asked = {name: value.decode("latin-1").lower() for name, value in scope["headers"]}
        encodings = asked.get(b"accept-encoding", "")
        shrinks = len(file.gzipped) < len(file.plain)
        compressed = shrinks and "gzip" in encodings and not _REFUSES_GZIP.search(encodings)
        body = file.gzipped if compressed else file.plain
        headers = {
            "Content-Type": _content_type(path),
            "Content-Length": str(len(body)),
            "Cache-Control": FOR_GOOD if versioned else "no-cache",
            "ETag": f'W/"{file.digest}"',
            "Vary": "Accept-Encoding",
            "X-Content-Type-Options": "nosniff",
            "Access-Control-Allow-Origin": "*",  # for modules that a CDN passes on under its own name
            **({"Content-Encoding": "gzip"} if compressed else {}),
        }
        unchanged = file.digest in asked.get(b"if-none-match", "")
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 304 if unchanged else 200, "headers": encoded})
        bodiless = unchanged or scope["method"] == "HEAD"
        await send({"type": "http.response.body", "body": b"" if bodiless else body})


@cache
def _paths() -> dict[str, Path]:
    """As for collectstatic, the first file of a name wins, so a project can replace one of ours."""
    found: dict[str, Path] = {}
    for finder in finders.get_finders():
        for relative, storage in finder.list([".*", "*~"]):
            name = str(Path(getattr(storage, "prefix", None) or "", relative))
            if name.startswith(FOLDERS):
                found.setdefault(name, Path(storage.path(relative)))
    return found


@cache
def _version() -> str:
    digest = hashlib.sha256()
    for name, path in sorted(_paths().items()):
        digest.update(name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _load(path: Path) -> _File:
    content = path.read_bytes()
    return _File(content, gzip.compress(content, mtime=0), hashlib.sha256(content).hexdigest()[:16])


def _content_type(path: Path) -> str:
    kind = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
