"""Gives alice gigabytes of ended sessions before a worker starts: sending them would take half an hour.

python -m tests.chaos.abuses.stock PROMPTS LETTER together|apart
"""

import sys
import time

import django
import msgspec

from sessions_app.protocol.events import Done, Record, Start, TextDelta
from sessions_app.protocol.fold import Fold

PROMPT_BYTES = 4_000_000
LOG = list(enumerate([Start("brief"), TextDelta("Noted."), Done("stop")], 1))


def stock(prompts, letter, together):
    from django.contrib.auth.models import User
    from django.db import connection, transaction
    from django.db.models import Subquery
    from django.utils import timezone

    from sessions_app.models import Conversation, Event, Session

    if connection.vendor == "sqlite":  # or every byte is written twice
        connection.cursor().executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    alice, fold, last = User.objects.get(username="alice"), Fold(), None
    for number, event in LOG:
        fold.apply(number, event)
    ending = {
        "phase": "completed",
        "ended_at": timezone.now(),
        "last_event_id": len(LOG),
        "text": fold.answer.text,
        "answer": msgspec.json.encode(fold.answer).decode(),
        "notes": "{}",
    }
    prompt = letter * PROMPT_BYTES
    with transaction.atomic():
        for _ in range(prompts):
            parent = last if together else None
            last = Session.objects.create(
                conversation=parent.conversation if parent else Conversation.objects.create(owner=alice),
                number=parent.number + 1 if parent else 1,
                parent=parent,
                owner=alice,
                model="brief",
                prompt=prompt,
                **ending,
            )
            prompt = Subquery(Session.objects.filter(id=last.id).values("prompt"))
            at, records = int(1000 * time.time()), (Record.of(*each) for each in LOG)
            Event.objects.bulk_create(
                Event(session=last, number=each.id, at=at, type=each.type, data=each.data) for each in records
            )
    return last.conversation_id


if __name__ == "__main__":
    django.setup()
    print(stock(int(sys.argv[1]), sys.argv[2], sys.argv[3] == "together"))
