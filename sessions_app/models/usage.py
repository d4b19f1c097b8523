"""What limits and figures are counted from."""

from django.conf import settings
from django.db import models
from django.db.models import Q

from .columns import MARK_LENGTH, NAME_LENGTH, PHASES, owner_column
from .sessions import Worker

OF_SESSION = ~Q(phase="")  # a usage record without a phase is a title's


class UsageRecord(models.Model):
    """What one ended session, or one title, used. It holds no text, and outlives the conversation."""

    session_id = models.UUIDField(primary_key=True)
    owner = owner_column(constrained=False)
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
