"""Where a file's bytes are: in rows of bounded size, or in the Django storage that `FILE_STORAGE` names."""

import io
import logging
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import IO, Any, Literal
from uuid import UUID

from django.core.files import File
from django.core.files.storage import storages
from django.db import connection

from ..errors import NotFound
from ..models import FileChunk, StoredFile
from . import db, removal, sql, sqlite

logger = logging.getLogger(__name__)

Form = Literal["content", "text"]  # the text is a PDF's

CHUNK_BYTES = 2**18
CHUNKS_AT_ONCE = 4  # in one transaction: on SQLite, every answer waits for it

_CHUNK = f"SELECT data FROM {sql.table(FileChunk)} WHERE file_id = %s AND form = %s AND number = %s"


def chunks_of(source: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(source.read, CHUNK_BYTES), b"")


def write(file: StoredFile, form: Form, source: IO[bytes]) -> None:
    source.seek(0)
    if file.storage:
        if (saved := storages[file.storage].save(key := _key(file, form), File(source))) != key:
            storages[file.storage].delete(saved)
            raise RuntimeError(f"The storage {file.storage} must keep the names that it is given.")
        return
    rows = (FileChunk(file=file, form=form, number=n, data=data) for n, data in enumerate(chunks_of(source)))
    for some in batched(rows, CHUNKS_AT_ONCE, strict=False):
        with db.transaction():
            for row in some:
                sql.insert(row)
        if db.SQLITE and len(some) == CHUNKS_AT_ONCE and not connection.in_atomic_block:
            sqlite.checkpoint()  # or the log's writer would have to copy all this, while every answer waits


def opened(file: StoredFile, form: Form = "content") -> IO[bytes]:
    """It keeps no cursor open, so it may be read on from any thread. `NotFound` if it has been removed."""
    if not file.storage:
        return io.BufferedReader(_Rows(file, form), CHUNK_BYTES)
    try:
        return storages[file.storage].open(_key(file, form))
    except FileNotFoundError:
        raise NotFound("file") from None


def erase(files: Sequence[StoredFile]) -> Generator[None, None, list[UUID]]:
    """One short transaction, or one file in a storage, a step. Returns those whose bytes are gone."""
    erased = [file.id for file in files if not file.storage]
    rows = FileChunk.objects.filter(file__in=erased)
    while some := list(rows.values_list("pk", flat=True)[: 2 * CHUNKS_AT_ONCE]):
        with db.transaction():
            removal.delete_rows(FileChunk.objects.filter(pk__in=some))
        yield
    for file in (each for each in files if each.storage):
        try:
            for form in ("content", "text") if file.kind == "pdf" else ("content",):
                storages[file.storage].delete(_key(file, form))
        except Exception:  # a storage that is away must not hold up the rest of a worker's chores
            logger.exception("The file %s could not be erased from the storage %s.", file.id, file.storage)
        else:
            erased.append(file.id)
        yield
    return erased


def _key(file: StoredFile, form: str) -> str:
    """Without the user's name for it, by whose ending a web server would take it for a page."""
    return f"unbroken/{file.id.hex[:2]}/{file.id.hex}.{form}"


class _Rows(io.RawIOBase):
    def __init__(self, file: StoredFile, form: Form) -> None:
        self._key = (file.id.hex, form)
        self._size = file.size if form == "content" else file.text_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        return b"".join(iter(partial(self.read, CHUNK_BYTES), b""))

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if not (rows := sql.rows(_CHUNK, *self._key, number)):
            raise NotFound("file")
        data = memoryview(rows[0][0])[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
