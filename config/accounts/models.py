from django.conf import settings
from django.db import models


class SignInLink(models.Model):
    """A link that has not been used yet. Only its hash is stored."""

    digest = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Link for {self.user}"


class SignInAttempt(models.Model):
    """A recent attempt that failed, or is still being checked."""

    source = models.CharField(max_length=64, db_index=True)  # an address, or a known browser
    account = models.CharField(max_length=64)  # hashed: people type passwords into the name field
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Attempt from {self.source}"
