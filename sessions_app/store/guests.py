"""Telling guests apart, so that each gets only a share of what all of them may use.

A guest is known by two marks, both keyed hashes: one of their browser's secret, and one of their network.
Anyone can get a new secret, so a network has a share too; many people may use one, so that is larger.
"""

import ipaddress
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from django.utils import timezone
from django.utils.crypto import salted_hmac

from ..models import MARK_LENGTH, GuestSession
from . import db

ERASED_AT_ONCE = 1000


class Marks(NamedTuple):
    browser: str
    network: str

    @classmethod
    def of(cls, secret: str, address: str) -> Self:
        """Those who have no secret count as one guest for each network."""
        network = network_of(address)
        return cls(_hash("browser", secret or f"none at {network}"), _hash("network", network))


def network_of(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):  # one customer has a whole /64
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)


def _hash(kind: str, value: str) -> str:
    return salted_hmac(f"unbroken guest {kind}", value, algorithm="sha256").hexdigest()[:MARK_LENGTH]


def day_of(moment: datetime) -> datetime:
    """The midnight from which that day's tokens count."""
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def erase_marks() -> Iterator[int]:
    """Those of earlier days, which no limit looks at any more. It yields after each transaction."""
    old = GuestSession.objects.filter(started_at__lt=day_of(timezone.now() - timedelta(minutes=1)))
    while some := list(old.values_list("pk", flat=True)[:ERASED_AT_ONCE]):
        with db.transaction():
            erased, _ = GuestSession.objects.filter(pk__in=some).delete()
        yield erased
