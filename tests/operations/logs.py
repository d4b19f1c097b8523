"""Stored sessions with exactly the events that a test wants."""

import time
import uuid

from django.db import transaction

from sessions_app.models import Conversation, Event, Session, UsageRecord
from sessions_app.protocol import events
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


# A run with each thing that can happen to one, and an event of a later release.
INTERRUPTED = [
    (0, Start("large")),
    (100, events.InputRequest("q1", "Why?", {"type": "string"})),
    (5000, events.InputResult("q1", "answered", "broken", "ann")),
    (10, events.ToolApproval("c1", "refund", {"amount": 200}, "desk.approve")),
    (4000, ToolStart("c1", "refund", {"amount": 200}, "maria")),
    (10, ToolResult("c1", "ok", "sent")),
    (100, TextDelta("Refunded")),
    (3000, events.Resumed()),
    (100, TextDelta(" in full.")),
    (10, events.Data("retrying", "r", {"seconds": 5, "code": "overloaded"})),
    (10, events.Fallback("small")),
    (10, events.Unknown("hologram")),
    (10, events.Output({"refunded": True})),
    (10, events.ToolApproval("c2", "mail", {})),
    (10, events.InputRequest("q2", "More?", {"type": "boolean"})),
    (900, ToolResult("c2", "denied", "Stopped.", undecided=True)),
    (0, events.InputResult("q2", "unanswered")),
    (0, events.Cancelled(Usage(10, 5), "root")),
]

CARD = {"template": "order.html", "values": {"total": 5}, "text": "Order 7", "toolCallId": "c1"}
SOURCED = [
    (0, Start("large")),
    (100, ToolStart("c1", "find", {})),
    (100, events.Data("progress", "progress:c1", {"toolCallId": "c1", "text": "Looking"})),
    (900, events.Data("progress", "progress:c1", None)),
    (0, events.Source("1", "Returns <b>[x]", "https://a.example/(1)", "30 days")),
    (0, events.Data("card", "card:c1", CARD)),
    (0, events.File(str(uuid.UUID(int=1)), "order.csv", "text/csv", 1200, "c1")),
    (0, ToolResult("c1", "ok", "Found.", source_ids=["1"])),
    (200, TextDelta("Within 30 days [1].")),
    (10, Done("stop", Usage(10, 5))),
]


def saying(*texts):
    return [(0, Start("large")), *((10, TextDelta(text)) for text in texts), (10, Done("stop", Usage(1, 1)))]


def ended(timed, owner=None, prompt="hello", days_ago=0.001, conversation=None, **fields):
    """Without an owner it is a guest's, unless `guest` says otherwise."""
    fields = {"guest": not owner, **fields}
    conversation = conversation or Conversation.objects.create(
        owner=owner, title=prompt[:80], **_columns(Conversation, fields)
    )
    filler = Filler(uuid.uuid4().int)
    place = {"conversation_id": conversation.id, "number": conversation.sessions.count() + 1}
    began = time.time() - days_ago * 86400
    row = filler.session(timed, began, owner_id=owner and owner.pk, prompt=prompt, **place)
    filler.flush()
    Session.objects.filter(id=row["id"]).update(**_columns(Session, fields))
    session = Session.objects.get(id=row["id"])
    Conversation.objects.filter(id=conversation.id).update(updated_at=session.ended_at)
    UsageRecord.objects.filter(session_id=session.id).update(**_columns(UsageRecord, fields))
    return session


@transaction.atomic  # or a worker may pack the rows first
def damaged(timed, lost, garbled):
    session = ended(timed)
    Event.objects.filter(session=session, number=lost).delete()
    Event.objects.filter(session=session, number=garbled).update(data="{oops")
    return session


def _columns(table, fields):
    return {name: value for name, value in fields.items() if hasattr(table, name)}


def live(*happened, owner=None, note=None, scope="", **fields):
    conversation = Conversation.objects.create(owner=owner, title="live", scope=scope)
    session = Session.objects.create(
        conversation=conversation, number=1, owner=owner, model="large", prompt="live", **fields
    )
    now, note = int(time.time() * 1000), note or Note("web-1:1")
    numbered = enumerate([Start("large"), *happened], 1)
    insert([Append(session, [Entry(Record.of(number, event), now, note) for number, event in numbered])])
    return session


def page_of(session, rest="change/"):
    return f"{SESSIONS}{session}/{rest}"
