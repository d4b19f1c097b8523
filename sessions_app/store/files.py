"""Stored files: reading them, attaching them to conversations, and removing those that nothing refers to."""

import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import IO, Any
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from ..errors import NotFound
from ..models import Attachment, StoredFile
from ..protocol.request import File
from ..protocol.text import clean
from . import db, file_bytes

ROWS_AT_ONCE = 100
REMOVED_AT_ONCE = 20
RETRY = timedelta(minutes=10)  # after a crash, or if the storage would not erase it


class OpenableFile(File, frozen=True):
    """A file as a host's code gets it. These use the ORM, so async code calls `aread` and `atext`."""

    def open(self) -> IO[bytes]:
        return file_bytes.opened(self._row())

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def text(self) -> str:
        """A PDF's or a text file's, with plain line ends. An image has none."""
        return text_of(self._row())

    async def aread(self) -> bytes:
        return await sync_to_async(self.read)()

    async def atext(self) -> str:
        return await sync_to_async(self.text)()

    def _row(self) -> StoredFile:
        if not (row := present().filter(id=self.id).first()):
            raise NotFound("file")
        return row


def described(row: StoredFile) -> File:
    return File(str(row.id), row.name, row.media_type, row.size)


def openable(files: Iterable[File]) -> list[OpenableFile]:
    return [OpenableFile(file.id, file.name, file.media_type, file.size) for file in files]


def present() -> QuerySet[StoredFile]:
    return StoredFile.objects.filter(whole=True).exclude(expires_at__lte=timezone.now())


def rows_of(file_ids: Sequence[str]) -> dict[str, StoredFile]:
    return {str(key): row for key, row in present().in_bulk(file_ids).items()}


def text_of(row: StoredFile, most_bytes: int = -1) -> str:
    if row.kind not in ("text", "pdf"):
        return ""
    stream = file_bytes.opened(row, "text" if row.kind == "pdf" else "content")
    with io.TextIOWrapper(stream, row.encoding or "utf-8", "replace") as decoded:
        text = decoded.read(most_bytes).removeprefix("\ufeff")  # that many characters are enough
    return clean(text if most_bytes < 0 else text.encode()[:most_bytes].decode(errors="ignore"))


def attach(conversation_id: UUID, files: Sequence[File]) -> None:
    """Call this in a transaction, with files that `access.attachable` has allowed."""
    ids = {file.id for file in files}
    # The update also locks the rows against `release`.
    if present().filter(id__in=ids).update(expires_at=None) < len(ids):
        raise NotFound("file")
    links = [Attachment(conversation_id=conversation_id, file_id=file_id) for file_id in ids]
    Attachment.objects.bulk_create(links, ignore_conflicts=True)


def discard(file_id: UUID) -> bool:
    """False if a message has it."""
    with db.transaction():
        unattached = StoredFile.objects.filter(id=file_id, expires_at__isnull=False)
        return bool(unattached.update(expires_at=timezone.now()))


def release(conversation_ids: Sequence[UUID]) -> Iterator[None]:
    """Take the files off conversations that are being purged. One transaction a step, as in all below."""
    links = Attachment.objects.filter(conversation__in=conversation_ids)
    while file_ids := list(links.values_list("file_id", flat=True)[:ROWS_AT_ONCE]):
        with db.transaction():
            links.filter(file__in=file_ids).delete()
            _expire_unless_attached(file_ids)
        yield


def release_orphans() -> Iterator[None]:
    """Those whose conversation a project deleted through the ORM."""
    orphans = _unattached().filter(expires_at=None)
    while file_ids := list(orphans.values_list("id", flat=True)[:ROWS_AT_ONCE]):
        with db.transaction():
            _expire_unless_attached(file_ids)
        yield


def forget_owner(owner_id: Any) -> None:
    StoredFile.objects.filter(owner=owner_id).update(owner=None, expires_at=timezone.now())


def adopt(browser: str, user: Any) -> None:
    """A guest has signed in."""
    theirs = StoredFile.objects.filter(owner=None, guest=True, browser=browser)
    theirs.update(owner=user, guest=False, browser="", network="")


def remove_expired() -> Iterator[None]:
    while file_ids := list(_expired().values_list("id", flat=True)[:REMOVED_AT_ONCE]):
        doomed = StoredFile.objects.filter(id__in=file_ids, whole=False)
        with db.transaction():
            # Asked again: a message that was stored in a file's last moment has kept it.
            _expired().filter(id__in=file_ids).update(whole=False, expires_at=timezone.now() + RETRY)
        erased = yield from file_bytes.erase(list(doomed))
        with db.transaction():
            Attachment.objects.filter(file__in=erased).delete()
            StoredFile.objects.filter(id__in=erased).delete()
        yield


def _expired() -> QuerySet[StoredFile]:
    return StoredFile.objects.filter(expires_at__lte=timezone.now())


def _unattached() -> QuerySet[StoredFile]:
    return StoredFile.objects.filter(~Exists(Attachment.objects.filter(file=OuterRef("id"))))


def _expire_unless_attached(file_ids: Sequence[UUID]) -> None:
    # Locked first, so that the next statement sees an attachment that was being made meanwhile.
    list(
        StoredFile.objects.filter(id__in=file_ids).order_by("id").select_for_update(no_key=True).values("id")
    )
    _unattached().filter(id__in=file_ids).update(expires_at=timezone.now())
