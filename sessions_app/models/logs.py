"""What a session has written: its log and its journal, as rows or packed, and its words for search."""

from django.db import models
from django.db.models import Q

from .sessions import Conversation, Session


class Event(models.Model):
    pk = models.CompositePrimaryKey("session_id", "number")
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="events")
    number = models.PositiveIntegerField()  # the event's id on the wire
    at = models.BigIntegerField()  # Unix time in milliseconds
    type = models.CharField(max_length=32)
    data = models.TextField()
    note = models.TextField(blank=True)

    class Meta:
        default_permissions = ["view"]
        indexes = [
            models.Index(
                fields=["session"], condition=Q(type="tool_approval"), name="unbroken_event_approval"
            )
        ]

    def __str__(self) -> str:
        return f"{self.number} {self.type}"


class JournalRecord(models.Model):
    """What a run has stored off the wire, so that any worker can replay it. See protocol/journal.py."""

    pk = models.CompositePrimaryKey("session_id", "number")
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="journal")
    number = models.PositiveIntegerField()
    data = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.number)


class Pack(models.Model):
    """Consecutive rows of an ended session's log or journal, in the form of store/packs.py."""

    pk = models.CompositePrimaryKey("session_id", "number")
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="+")
    number = models.PositiveIntegerField()  # of the last row
    length = models.PositiveIntegerField()  # in rows
    uses_fold = models.BooleanField()
    data = models.BinaryField()

    class Meta:
        abstract = True
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.number)


class EventPack(Pack):
    pass


class JournalPack(Pack):
    pass


class SearchEntry(models.Model):
    """The words of a title, or of a prompt and its answer. store/word_index.py says how they are indexed."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, db_index=False, related_name="+")
    number = models.PositiveIntegerField()  # the session's, or 0 for the title
    piece = models.PositiveIntegerField()  # a long text has several entries
    labels = models.TextField()  # whose it is, and what else the admin site finds it by
    words = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["conversation", "number", "piece"], name="unbroken_entry_once")
        ]

    def __str__(self) -> str:
        return str(self.id)
