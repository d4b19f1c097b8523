"""Conversations, their sessions, and the workers that hold them."""

import uuid
from functools import cached_property
from typing import Any

from django.apps import apps
from django.core.exceptions import ObjectDoesNotExist
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ..protocol.phases import Phase
from ..protocol.request import Request
from .columns import NAME_LENGTH, PHASES, owner_column

LIVE = Q(ended_at__isnull=True)
# Live, or ended with the assistant's `finished` still to run.
UNFINISHED = LIVE | Q(free=True) | Q(worker__isnull=False)
RATED = Q(rating__gt="")
UNPACKED = Q(packed=False, ended_at__isnull=False)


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
    """A tree of sessions. Its owner, scope and assistant decide who may read it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = owner_column()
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
    owner = owner_column(constrained=False)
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
