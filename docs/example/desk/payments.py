"""Stands in for a payment provider, which takes an idempotency key and is slow to confirm."""

import time

from django.db import transaction
from django.db.models import Sum

from sessions_app import api

from .models import Ticket

SECONDS_TO_CONFIRM = 2


def refund(ticket, amount, key):
    with transaction.atomic():
        ticket = Ticket.objects.select_for_update().get(pk=ticket.pk)
        left = ticket.paid - ticket.refunds.exclude(key=key).aggregate(sum=Sum("amount", default=0))["sum"]
        if amount > left:
            raise api.ToolError(f"Only {left:.2f} is left to refund.")
        ticket.refunds.get_or_create(key=key, defaults={"amount": amount})
    time.sleep(SECONDS_TO_CONFIRM)
