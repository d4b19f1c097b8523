"""Running totals of usage records. A scrape reads these, so its cost does not grow with history."""

import bisect
from collections import defaultdict

from django.db.models import QuerySet

from ..models import Tally, UsageRecord
from . import db

RECORDS_AT_ONCE = 500
# The upper bounds of each histogram's buckets, in seconds. The last bucket has none.
BOUNDS = {
    "first_token": (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    "duration": (1, 2.5, 5, 10, 30, 60, 120, 300, 900),
}
BUCKETS = {name: [*(str(float(bound)) for bound in bounds), "+Inf"] for name, bounds in BOUNDS.items()}

Key = tuple[str, str, str]  # model, name, label


def add(records: QuerySet[UsageRecord] | None = None) -> bool:
    """Add a batch of the records that are not in the totals yet, and say whether there may be more."""
    untallied = (UsageRecord.objects.all() if records is None else records).filter(tallied=False)
    if not untallied.exists():
        return False
    with db.transaction("unbroken tallies"):
        batch = list(untallied[:RECORDS_AT_ONCE])
        sums: dict[Key, float] = defaultdict(float)
        for record in batch:
            for name, label, amount in _amounts(record):
                sums[record.model, name, label] += amount
        before = totals()
        Tally.objects.bulk_create(
            [
                Tally(model=key[0], name=key[1], label=key[2], value=before.get(key, 0) + amount)
                for key, amount in sums.items()
            ],
            update_conflicts=True,
            update_fields=["value"],
            unique_fields=["model", "name", "label"],
        )
        UsageRecord.objects.filter(pk__in=[record.pk for record in batch]).update(tallied=True)
    return len(batch) == RECORDS_AT_ONCE


def totals() -> dict[Key, float]:
    rows = Tally.objects.values_list("model", "name", "label", "value")
    return {(model, name, label): value for model, name, label, value in rows}


def _amounts(record: UsageRecord) -> list[tuple[str, str, float]]:
    amounts = [
        ("tokens", "input", record.input_tokens),
        ("tokens", "output", record.output_tokens),
        ("cost", "", record.cost),
    ]
    if not record.phase:  # a title's
        return amounts
    amounts += [("ended", f"{record.phase} {record.reason}", 1), ("recoveries", "", record.recoveries)]
    for histogram, ms in (("first_token", record.first_token_ms), ("duration", record.duration_ms)):
        if ms is not None:
            bucket = BUCKETS[histogram][bisect.bisect_left(BOUNDS[histogram], ms / 1000)]
            amounts += [(histogram, bucket, 1), (histogram, "sum", ms / 1000)]
    return amounts
