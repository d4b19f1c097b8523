"""Stored sessions with exactly the events that a test wants."""

import time
import uuid

from sessions_app.models import Conversation, Session
from sessions_app.protocol.events import (
    Done,
    Note,
    ReasoningDelta,
    Record,
    Recovered,
    Start,
    TextDelta,
    ToolResult,
    ToolStart,
    Usage,
)
from sessions_app.store.commit import Append, insert
from sessions_app.store.log import Entry
from tests.support.bulk import Filler

SESSIONS = "/admin/sessions_app/session/"

# Each event with the milliseconds since the one before.
EVENTFUL = [
    (0, Start("large")),
    (400, ReasoningDelta("Look it up.")),
    (100, TextDelta("Checking 上海. ")),
    (100, ToolStart("c1", "get_weather", {"city": "上海", "big": 2**60 + 1, "small": 1e-7})),
    (1500, ToolResult("c1", "ok", "18°C")),
    (200, TextDelta("withdrawn words")),
    (11_000, Recovered("5")),
    (300, TextDelta("It is ")),
    (700, TextDelta("mild.")),
    (100, Done("length", Usage(1000, 200))),
]


def saying(*texts):
    return [(0, Start("large")), *((10, TextDelta(text)) for text in texts), (10, Done("stop", Usage(1, 1)))]


def ended(timed, owner=None, prompt="hello", days_ago=0.001, conversation=None):
    conversation = conversation or Conversation.objects.create(owner=owner, title=prompt[:80])
    filler = Filler(uuid.uuid4().int)
    place = {"conversation_id": conversation.id, "number": conversation.sessions.count() + 1}
    began = time.time() - days_ago * 86400
    row = filler.session(timed, began, owner_id=owner and owner.pk, prompt=prompt, **place)
    filler.flush()
    session = Session.objects.get(id=row["id"])
    Conversation.objects.filter(id=conversation.id).update(updated_at=session.ended_at)
    return session


def live(*events, owner=None, note=None, **fields):
    conversation = Conversation.objects.create(owner=owner, title="live")
    session = Session.objects.create(
        conversation=conversation, number=1, owner=owner, model="large", prompt="live", **fields
    )
    now, note = int(time.time() * 1000), note or Note("web-1:1")
    numbered = enumerate([Start("large"), *events], 1)
    insert([Append(session, [Entry(Record.of(number, event), now, note) for number, event in numbered])])
    return session


def page_of(session, rest="change/"):
    return f"{SESSIONS}{session}/{rest}"
