"""From bytes that someone gives us to a stored file. It blocks, so it never runs on the event loop."""

import contextlib
import hashlib
import io
import mimetypes
import os
import re
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import IO, Any

from django.utils import timezone

from ..conf import config
from ..errors import BadRequest, Refusal
from ..files.examining import examine
from ..files.facts import Facts, Unreadable
from ..files.names import safe_name
from ..models import Session, StoredFile
from ..protocol.request import File
from . import access, db, file_bytes, files, limits
from .access import Caller

Source = bytes | os.PathLike[str] | IO[bytes] | Any  # or one of Django's files

UNATTACHED = timedelta(days=1)
LEAST_WEIGHT = 2**14  # so that the quota also bounds the number of files
TEXT_TYPES = {
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".md": "text/markdown",
    ".json": "application/json",
}
IMAGE_ENDINGS = {"image/png": (".png",), "image/jpeg": (".jpg", ".jpeg")}


def save(caller: Caller, source: Source, name: str = "", *, reuse: bool = True) -> File:
    """Check a file, and store it unattached. With `reuse`, the same bytes and name are stored only once."""
    return _save(caller, source, name, reuse, as_it_is=False)


def hand_over(session: Session, source: Source, name: str = "") -> File:
    """Store a tool's file, of any kind and unchanged, for the readers of this session's conversation."""
    conversation = session.conversation
    payer = Caller(session.remaining_owner, conversation.scope, site=not (session.owner_id or session.guest))
    file = _save(payer._replace(marks=limits.marks_of(session)), source, name, reuse=False, as_it_is=True)
    with db.transaction():
        files.attach(conversation.id, [file])
    return file


def _save(caller: Caller, source: Source, name: str, reuse: bool, as_it_is: bool) -> File:
    given = source if isinstance(source, os.PathLike) else getattr(source, "name", "")
    name = safe_name(re.split(r"[/\\]", name or str(given or ""))[-1]) or "file"
    with tempfile.TemporaryFile() as content, tempfile.TemporaryFile() as output:
        digest = _copy(source, content, name)
        if reuse and (same := access.own_file(caller, digest)):
            return files.described(same)
        if as_it_is:
            media_type, packing = mimetypes.guess_type(name)
            facts = Facts("other", media_type if media_type and not packing else "application/octet-stream")
        else:
            facts = _examined(content, output, name)
        kept = output if facts.kind == "image" else content
        row = _row(caller, name, facts, kept.seek(0, io.SEEK_END))
        row.digest = "" if as_it_is else digest
        with db.transaction(limits.lock_name(caller.owner_id, "files")):
            limits.admit_file(caller, row.weight)
            row.save(force_insert=True)
        with _until_whole(row):
            file_bytes.write(row, "content", kept)
            if facts.kind == "pdf":
                file_bytes.write(row, "text", output)
    return files.described(row)


def _copy(source: Source, target: IO[bytes], name: str) -> str:
    """Returns a digest of the name and the bytes."""
    digest, most = hashlib.sha256(f"{name}\0".encode()), config().max_file_bytes
    with _opened(source) as stream:
        while chunk := stream.read(file_bytes.CHUNK_BYTES):
            chunk = chunk.encode() if isinstance(chunk, str) else chunk
            if target.tell() + len(chunk) > most:
                raise Refusal(413, "too_large", f"{name} is larger than the limit of {most:,} bytes.")
            target.write(chunk)
            digest.update(chunk)
    target.flush()
    return digest.hexdigest()


def _opened(source: Source) -> contextlib.AbstractContextManager[Any]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if isinstance(source, os.PathLike):
        return Path(source).open("rb")
    if isinstance(source, files.OpenableFile):
        return source.open()
    if not hasattr(source, "read"):
        raise TypeError(f"A file must be a Path, an open file or a Django File, not {type(source).__name__}.")
    if source.closed and hasattr(source, "open"):  # a model's `FileField`
        return source.open("rb")  # type: ignore[no-any-return]
    if source.seekable():  # it may just have been written
        source.seek(0)
    return contextlib.nullcontext(source)


def _examined(content: IO[bytes], output: IO[bytes], name: str) -> Facts:
    if not content.tell():
        raise BadRequest(f"{name} is empty.", "empty_file")
    try:
        return examine(content, output)
    except Unreadable as fault:
        raise Refusal(fault.status, fault.code, f"{name} {fault.message}") from None


def _row(caller: Caller, name: str, facts: Facts, size: int) -> StoredFile:
    path, media_type = PurePosixPath(name), facts.media_type
    if facts.kind == "text":
        media_type = TEXT_TYPES.get(path.suffix.lower(), media_type)
    elif facts.kind == "image" and path.suffix.lower() not in (endings := IMAGE_ENDINGS[media_type]):
        name = path.stem + endings[0]
    return StoredFile(
        owner_id=caller.owner_id,
        guest=not (caller.user or caller.site),
        scope=caller.scope or "",
        name=name,
        media_type=media_type,
        size=size,
        weight=max(LEAST_WEIGHT, size + (facts.text_size if facts.kind == "pdf" else 0)),
        kind=facts.kind,
        encoding=facts.encoding,
        text_size=facts.text_size,
        pages=facts.pages,
        scanned_pages=facts.scanned_pages,
        pixels=facts.pixels,
        storage=config().file_storage,
        expires_at=timezone.now() + UNATTACHED,
        **(caller.marks._asdict() if caller.marks else {}),
    )


@contextlib.contextmanager
def _until_whole(row: StoredFile) -> Iterator[None]:
    """The row comes first, so that whatever a crash leaves of the bytes is found and removed."""
    stored = StoredFile.objects.filter(id=row.id)
    try:
        yield
    except Exception:
        with contextlib.suppress(Exception), db.transaction():  # or else it goes after a day
            stored.update(expires_at=timezone.now())
        raise
    with db.transaction():
        stored.update(whole=True)
