import uuid
from functools import cached_property
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from .protocol.phases import Phase
from .protocol.request import Request

PHASES = [(phase.value, phase.value) for phase in Phase]
LIVE = Q(ended_at__isnull=True)
# Live, or ended with the assistant's `finished` still to run.
UNFINISHED = LIVE | Q(free=True) | Q(worker__isnull=False)
OF_SESSION = ~Q(phase="")  # a usage record without a phase is a title's
RATED = Q(rating__gt="")
UNPACKED = Q(packed=False, ended_at__isnull=False)
NAME_LENGTH = 255
MARK_LENGTH = 32


def _owner(constrained: bool = True) -> "models.ForeignKey[Any, Any]":
    # store/deleted_users.py deals with a deleted user's rows: a cascade would load and list every event.
    # Without the constraint, a row may name that user until a worker has come to it.
    return models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.DO_NOTHING,
        null=True,
        db_index=False,
        db_constraint=constrained,
        related_name="+",
    )


class Worker(models.Model):
    """A process's lease on all its sessions. Without this row, it can write to none of them."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=300)
    started_at = models.DateTimeField(db_default=Now())
    heartbeat_at = models.DateTimeField(db_default=Now())
    draining = models.BooleanField(default=False)
    # It holds the lock of store/lifeline.py. The column has no default in the database, so that a worker
    # from before this column, which would damage today's logs, cannot register.
    has_lifeline = models.BooleanField(default=False)
    # The lease is over. The row stays only while a session that another transaction has locked refers to it.
    ended = models.BooleanField(db_default=False, default=False)

    def __str__(self) -> str:
        return self.name


class Conversation(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = _owner()
    title = models.CharField(max_length=200)
    titled = models.BooleanField(default=False)  # by a user or a model; until then, by its first words
    # The id that a foreign client chose for it.
    client_key = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    # Deleted, and to be purged once its session has ended.
    hidden = models.BooleanField(default=False)

    # Having no owner does not make it a guest's: it may be the site's own.
    guest = models.BooleanField(default=False)
    background = models.BooleanField(default=False)  # in nobody's list
    scope = models.CharField(max_length=NAME_LENGTH, blank=True)
    assistant = models.CharField(max_length=100, blank=True)
    subject_type = models.CharField(max_length=NAME_LENGTH, blank=True)  # a model's label
    subject_id = models.CharField(max_length=NAME_LENGTH, blank=True)
    data = models.TextField(blank=True)  # the client's JSON, for later messages that leave it out

    class Meta:
        indexes = [
            models.Index(fields=["owner", "-updated_at"], name="unbroken_conversation_recent"),
            models.Index(
                fields=["updated_at"], condition=Q(hidden=True), name="unbroken_conversation_hidden"
            ),
            models.Index(fields=["scope", "assistant", "-updated_at"], name="unbroken_conversation_scope"),
            models.Index(
                fields=["subject_type", "subject_id"],
                condition=Q(subject_type__gt=""),
                name="unbroken_conversation_subject",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["client_key", "owner", "scope"],
                condition=Q(client_key__gt=""),
                name="unbroken_client_key_once",
            )
        ]

    def __str__(self) -> str:
        return self.title

    @cached_property
    def subject(self) -> Any:
        """The instance that it is about, or None. Found whichever tenant is active."""
        if not self.subject_type:
            return None
        return apps.get_model(self.subject_type)._base_manager.filter(pk=self.subject_id).first()


class Session(models.Model):
    """One prompt and its answer."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, db_index=False, related_name="sessions")
    number = models.PositiveIntegerField()  # counts the conversation's sessions from 1
    # Sessions go only with their whole conversation, so a parent never dangles.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, db_index=False, db_constraint=False, related_name="+"
    )
    # Who sent it and pays for it: in a shared conversation, not always that one's owner.
    owner = _owner(constrained=False)
    guest = models.BooleanField(default=False)
    background = models.BooleanField(default=False)
    assistant = models.CharField(max_length=100, blank=True)
    model = models.CharField(max_length=200)
    phase = models.CharField(max_length=16, choices=PHASES, default=Phase.STREAMING.value)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    last_event_id = models.PositiveIntegerField(null=True)  # set by the terminal event
    # Used or set aside so far. They count toward the budget until it has a usage record.
    tokens = models.PositiveBigIntegerField(default=0)
    pruned = models.BooleanField(default=False)
    pruning = models.BooleanField(default=False)  # pruned, with some of its log still to delete
    packed = models.BooleanField(default=False, db_default=False)  # see store/packing.py

    worker = models.ForeignKey(Worker, models.DO_NOTHING, null=True, db_index=False, related_name="sessions")
    epoch = models.PositiveIntegerField(default=0)  # how often it was claimed
    crashes = models.PositiveSmallIntegerField(default=0)
    free = models.BooleanField(default=False)  # it has work to do, and no worker
    decided = models.BooleanField(default=False)  # its worker has a new decision to read
    stopped_by = models.CharField(max_length=NAME_LENGTH, blank=True)
    taken_back = models.BooleanField(default=False)  # stopped while it was queued

    idempotency_key = models.CharField(max_length=64, blank=True)  # hashed with the caller
    request_hash = models.CharField(max_length=64, blank=True)
    # The id that a foreign client gave its message or run.
    client_key = models.CharField(max_length=255, blank=True)

    rating = models.CharField(max_length=4, choices=[("up", "up"), ("down", "down")], blank=True)
    comment = models.TextField(blank=True)  # with the rating

    # The wide columns come last: SQLite reads through a row from its start.
    prompt = models.TextField()
    # Saved with the terminal event, so that history needs no log.
    text = models.TextField(blank=True)  # for search, and emptied once its words are in the index
    answer = models.TextField(
        blank=True
    )  # the fold. Never change it: the packed log takes its text from here
    notes = models.TextField(blank=True)
    request = models.TextField(blank=True)  # see `asked`

    guest_marks: tuple[str, ...] = ()  # no column: its `GuestSession`'s, for the worker that holds it

    class Meta:
        indexes = [
            models.Index(fields=["-created_at"], name="unbroken_session_recent"),
            models.Index(fields=["owner", "-created_at"], name="unbroken_session_owner"),
            models.Index(fields=["owner"], condition=LIVE, name="unbroken_session_live"),
            models.Index(fields=["worker"], condition=Q(worker__isnull=False), name="unbroken_session_held"),
            models.Index(fields=["conversation", "number"], condition=LIVE, name="unbroken_session_next"),
            models.Index(
                fields=["background", "phase", "created_at"],
                condition=Q(free=True),
                name="unbroken_session_free",
            ),
            models.Index(fields=["ended_at"], condition=Q(pruned=False), name="unbroken_session_unpruned"),
            models.Index(fields=["id"], condition=Q(pruning=True), name="unbroken_session_pruning"),
            models.Index(fields=["ended_at"], condition=UNPACKED, name="unbroken_session_unpacked"),
            models.Index(fields=["rating", "-created_at"], condition=RATED, name="unbroken_session_rated"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["conversation", "number"], name="unbroken_session_number"),
            models.UniqueConstraint(
                fields=["conversation"],
                condition=Q(phase__in=[Phase.STREAMING.value, Phase.WAITING.value]),
                name="unbroken_one_running_session",
            ),
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=Q(idempotency_key__gt=""), name="unbroken_key_once"
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def hex_id(self) -> str:
        """As each of its events is stored with it."""
        return self.id.hex

    @property
    def remaining_owner(self) -> Any:
        """`owner`, or None if that user has just been deleted."""
        try:
            return self.owner
        except ObjectDoesNotExist:
            return None

    @property
    def feedback(self) -> dict[str, str] | None:
        return {"rating": self.rating, "comment": self.comment} if self.rating else None

    @cached_property
    def asked(self) -> Request:
        return Request.from_columns(self.prompt, self.request)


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


class Decision(models.Model):
    """A person's answer to an approval or a question, for whichever worker goes on with the session."""

    pk = models.CompositePrimaryKey("session_id", "call_id")
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, related_name="decisions")
    call_id = models.CharField(max_length=255)  # or the question's id
    approved = models.BooleanField()
    reason = models.TextField(blank=True)
    value = models.TextField(blank=True)  # JSON, for a question
    decided_by = models.CharField(max_length=NAME_LENGTH, blank=True)
    decided_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.call_id


class StoredFile(models.Model):
    """An upload, or a tool's file. Its bytes are elsewhere: see store/file_bytes.py."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = _owner(constrained=False)  # whose quota it counts toward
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


class UsageRecord(models.Model):
    """What one ended session, or one title, used. It holds no text, and outlives the conversation."""

    session_id = models.UUIDField(primary_key=True)
    owner = _owner(constrained=False)
    model = models.CharField(max_length=200)
    phase = models.CharField(max_length=16, choices=PHASES)
    started_at = models.DateTimeField(db_index=True)
    first_token_ms = models.PositiveBigIntegerField(null=True)
    duration_ms = models.PositiveBigIntegerField()  # without waits for approvals or a new worker
    input_tokens = models.PositiveBigIntegerField()
    output_tokens = models.PositiveBigIntegerField()
    estimated = models.BooleanField()
    cost = models.FloatField()
    recoveries = models.PositiveIntegerField()
    reason = models.CharField(max_length=64, blank=True)  # the finish reason, or the error's code
    tallied = models.BooleanField(default=False)
    guest = models.BooleanField(default=False)
    background = models.BooleanField(default=False)
    scope = models.CharField(max_length=NAME_LENGTH, blank=True)
    assistant = models.CharField(max_length=100, blank=True)

    class Meta:
        default_permissions = ["view"]
        verbose_name_plural = "overview"  # its page in the admin site
        indexes = [
            models.Index(fields=["owner", "started_at"], name="unbroken_usage_owner"),
            models.Index(fields=["scope", "started_at"], name="unbroken_usage_scope"),
            models.Index(fields=["started_at"], condition=Q(tallied=False), name="unbroken_usage_untallied"),
        ]

    def __str__(self) -> str:
        return str(self.session_id)


class Tally(models.Model):
    """A running total of usage records, for /metrics. It never falls, whatever is deleted."""

    pk = models.CompositePrimaryKey("model", "name", "label")
    model = models.CharField(max_length=200)
    name = models.CharField(max_length=32)
    label = models.CharField(max_length=100, blank=True)
    value = models.FloatField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class OpenStream(models.Model):
    """A reader's connection, so that the limit on streams holds across workers."""

    id = models.UUIDField(primary_key=True)
    worker = models.ForeignKey(Worker, models.CASCADE, related_name="streams")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    browser = models.CharField(max_length=MARK_LENGTH, blank=True)  # a guest's marks
    network = models.CharField(max_length=MARK_LENGTH, blank=True)
    guest_feed = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.id)


class GuestSession(models.Model):
    """Which guest's share a session counts toward, until the day is over. See store/guests.py."""

    session_id = models.UUIDField(primary_key=True)
    browser = models.CharField(max_length=MARK_LENGTH, db_index=True)
    network = models.CharField(max_length=MARK_LENGTH, db_index=True)
    started_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.session_id)


class DeletedUser(models.Model):
    """One whose id is still on some sessions or usage records."""

    owner = _owner(constrained=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.owner_id)


class Token(models.Model):
    """An API token. Only its hash is stored."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    form_key = models.UUIDField(null=True, unique=True, editable=False)  # of the admin form that made it
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name or f"Token {self.pk}"
