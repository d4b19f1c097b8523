"""What is kept about the project's users."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from .columns import owner_column


class DeletedUser(models.Model):
    """One whose id is still on some sessions or usage records."""

    owner = owner_column(constrained=False)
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
