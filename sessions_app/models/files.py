"""Files, their bytes, and the conversations that have them."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from .columns import MARK_LENGTH, NAME_LENGTH, owner_column
from .sessions import Conversation


class StoredFile(models.Model):
    """An upload, or a tool's file. Its bytes are elsewhere: see store/file_bytes.py."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = owner_column(constrained=False)  # whose quota it counts toward
    guest = models.BooleanField(default=False)
    browser = models.CharField(max_length=MARK_LENGTH, blank=True)  # a guest's marks
    network = models.CharField(max_length=MARK_LENGTH, blank=True)
    scope = models.CharField(max_length=NAME_LENGTH, blank=True)  # until conversations' scopes decide
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)  # None while a conversation has it
    whole = models.BooleanField(default=False)  # not while its bytes are being written or erased
    storage = models.CharField(max_length=100, blank=True)  # `FILE_STORAGE` as it was then
    digest = models.CharField(max_length=64, blank=True)  # of the name and the bytes that were given
    weight = models.PositiveBigIntegerField()  # in the quota

    name = models.CharField(max_length=NAME_LENGTH)
    media_type = models.CharField(max_length=NAME_LENGTH)
    size = models.PositiveBigIntegerField()
    # See files/facts.py.
    kind = models.CharField(max_length=8)
    encoding = models.CharField(max_length=32, blank=True)
    text_size = models.PositiveBigIntegerField(default=0)
    pages = models.PositiveIntegerField(default=0)
    scanned_pages = models.PositiveIntegerField(default=0)
    pixels = models.PositiveIntegerField(default=0)

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["owner", "digest"], name="unbroken_file_owner"),
            models.Index(
                fields=["expires_at"], condition=Q(expires_at__isnull=False), name="unbroken_file_expiring"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class FileChunk(models.Model):
    pk = models.CompositePrimaryKey("file_id", "form", "number")
    file = models.ForeignKey(StoredFile, models.DO_NOTHING, db_index=False, related_name="+")
    form = models.CharField(max_length=8)
    number = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.form} {self.number}"


class Attachment(models.Model):
    """Some session of the conversation has the file, so the conversation's readers may read it."""

    pk = models.CompositePrimaryKey("conversation_id", "file_id")
    conversation = models.ForeignKey(Conversation, models.CASCADE, db_index=False, related_name="attachments")
    file = models.ForeignKey(StoredFile, models.DO_NOTHING, related_name="attachments")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.file_id)
