"""Gives alice gigabytes of ended sessions before a worker starts: sending them would take half an hour.

python -m tests.chaos.abuses.stock SESSIONS LETTER together|apart [WORDS]

Each prompt is 4 MB of that letter, and each answer has an event for each of its words.
"""

import sys
import time

import django
import msgspec

from sessions_app.protocol.events import Done, Record, Start, TextDelta
from sessions_app.protocol.fold import Fold

PROMPT_BYTES = 4_000_000
START, WORD, DONE = Start("brief"), TextDelta("word "), Done("stop")
REPEAT = """
    WITH RECURSIVE numbers (n) AS (SELECT %s + 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < %s)
    INSERT INTO sessions_app_event (session_id, number, at, type, data, note)
    SELECT id, n, %s, %s, %s, '' FROM sessions_app_session, numbers WHERE id = %s
"""


def stock(sessions, letter, together, words):
    from django.contrib.auth.models import User
    from django.db import connection, transaction
    from django.db.models import Subquery
    from django.utils import timezone

    from sessions_app.models import Conversation, Session

    cursor = connection.cursor()
    if connection.vendor == "sqlite":  # or every byte is written twice
        cursor.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    alice, fold, last = User.objects.get(username="alice"), Fold(), None
    for number, event in enumerate([START, *[WORD] * words, DONE], 1):
        fold.apply(number, event)
    ending = {
        "phase": "completed",
        "ended_at": timezone.now(),
        "last_event_id": fold.last_id,
        "text": fold.answer.text,
        "answer": msgspec.json.encode(fold.answer).decode(),
        "notes": "{}",
    }
    prompt = letter * PROMPT_BYTES
    with transaction.atomic():
        for _ in range(sessions):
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
            for event, first, final in ((START, 1, 1), (WORD, 2, words + 1), (DONE, words + 2, words + 2)):
                record, now = Record.of(first, event), int(1000 * time.time())
                cursor.execute(REPEAT, [first, final, now, record.type, record.data, last.id.hex])
    return last.conversation_id


if __name__ == "__main__":
    django.setup()
    sessions, letter, form, *words = sys.argv[1:]
    print(stock(int(sessions), letter, form == "together", int(*words or [1])))
