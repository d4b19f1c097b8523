from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from sessions_app import api

from .tenants import TenantManager


class Organisation(models.Model):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=100)
    members = models.ManyToManyField(settings.AUTH_USER_MODEL)
    api_key = models.CharField("API key", max_length=500, blank=True, help_text="If empty, the site's own.")
    monthly_tokens = models.PositiveIntegerField(default=1_000_000)

    def __str__(self):
        return self.name

    def tokens_this_month(self):
        return api.usage(scope=self.slug, since=timezone.localdate().replace(day=1)).tokens


class TenantModel(models.Model):
    organisation = models.ForeignKey(Organisation, models.CASCADE)

    objects = TenantManager()

    class Meta:
        abstract = True


class Article(TenantModel):
    title = models.CharField(max_length=200)
    body = models.TextField()

    def __str__(self):
        return self.title

    def get_absolute_url(self):
        return reverse("article", args=[self.pk])


class Ticket(TenantModel):
    summary = models.CharField(max_length=200)
    body = models.TextField()
    paid = models.DecimalField(max_digits=8, decimal_places=2)

    def __str__(self):
        return f"#{self.pk} {self.summary}"


class Refund(models.Model):
    ticket = models.ForeignKey(Ticket, models.CASCADE, related_name="refunds")
    amount = models.DecimalField(max_digits=8, decimal_places=2)
    key = models.CharField(max_length=300, unique=True)

    class Meta:
        permissions = [("approve_refund", "Can approve a large refund")]

    def __str__(self):
        return str(self.amount)


class Classification(models.Model):
    """One try at classifying a ticket. A failed one has no category."""

    ticket = models.ForeignKey(Ticket, models.CASCADE, related_name="classifications")
    category = models.CharField(max_length=20, blank=True)
    urgent = models.BooleanField(default=False)

    def __str__(self):
        return self.category or "failed"
