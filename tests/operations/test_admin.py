"""A session's page in the admin site, through Django's client."""

import io
import json
import random
import re
import uuid
import zipfile
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from sessions_app.admin import session_list
from sessions_app.admin.sessions import SessionAdmin
from sessions_app.models import Conversation, Event, Session
from sessions_app.protocol.events import (
    TextDelta,
    ToolApproval,
    ToolResult,
    ToolStart,
)
from sessions_app.store import retention

from .logs import EVENTFUL, INTERRUPTED, SESSIONS, ended, live, page_of, saying
from .staff import VIEWER, act, listed, signed_in, words

pytestmark = pytest.mark.django_db


def test_a_page_tells_what_happened():
    text = words(signed_in("viewer", *VIEWER).get(page_of(ended(EVENTFUL))))
    for expected in (
        "cut off: length The answer was cut off",
        "First token 400 ms Duration 3.4 s Longest gap 11.0 s Tokens a second 200.0",
        "Input tokens 1,000 Output tokens 200 Cost 0.0060 Recoveries 1",
        "600 ms tool get_weather ok 1.5 s 4–5",
        "text withdrawn by the recovery 6",
        "2.3 s no events a worker took it after 11.0 s 11.0 s 13.3 s recovered on web-",
        "13.6 s text 700 ms 8–9",
        '6 2.300 s 200 ms text_delta "delta":"withdrawn words"',
    ):
        assert expected in text
    assert re.search(r"Worker web-\d:4101 → web-\d:4107", text)
    assert "Cancel session" not in text


def test_a_page_tells_who_did_what_in_a_run(root):
    ann = User.objects.create(username="ann")
    about = {"scope": "acme", "assistant": "desk", "subject_type": "auth.user", "subject_id": root.user.pk}
    session = ended(INTERRUPTED, ann, **about)
    Session.objects.update(stopped_by="root", request='{"context":{"plan":"gold"}}')
    text = words(root.get(page_of(session)))
    for expected in (
        "cancelled It was stopped by root.",
        "Sent by ann Decided by ann, maria Stopped by root Assistant desk Scope acme",
        f"Subject root (auth.user {root.user.pk})",
        "Model large → small",
        "Resumptions 1",
        "question “Why?” answered by ann 5.0 s",
        "approval of refund approved by maria 4.0 s",
        "no events 3.0 s 12.2 s resumed nothing was withdrawn",
        'retrying {"seconds":5,"code":"overloaded"}',
        "fallback to small",
        "hologram unknown to this release",
        'output {"refunded": true}',
        "approval of mail nobody decided",
        "question “More?” nobody answered",
        "cancelled by root",
        'Context {"plan": "gold"}',
    ):
        assert expected in text
    assert "damaged" not in text
    assert f"Subject auth.user {root.user.pk} " in words(signed_in("viewer", *VIEWER).get(page_of(session)))


def test_only_a_guests_session_is_called_a_guests(root):
    guests, sites = ended(EVENTFUL), ended(EVENTFUL, guest=False)
    for session, name in ((guests, "(guest)"), (sites, "(no user)")):
        assert f"Sent by {name} " in words(root.get(page_of(session)))
        assert listed(root, user=name) == [session.id]


def test_a_session_whose_user_is_being_deleted_is_still_listed(root):
    session = ended(EVENTFUL, root.user)
    Session.objects.update(owner=987654)
    assert listed(root) == [session.id]
    assert "Sent by (deleted)" in words(root.get(page_of(session)))
    assert "(deleted)" in words(root.get(SESSIONS))


@pytest.mark.parametrize("newest", [4, 9, 1000])
def test_the_pages_of_a_scope_hold_all_its_sessions_in_order(root, monkeypatch, newest):
    monkeypatch.setattr(session_list, "NEWEST", newest)
    monkeypatch.setattr(SessionAdmin, "list_per_page", 2)
    chance, now = random.Random(1), timezone.now()
    for number in range(24):
        session = ended(saying("Hi"), scope=chance.choice(["acme", "acme", "globex"]))
        Session.objects.filter(id=session.id).update(created_at=now - timedelta(seconds=number // 2))
    Conversation.objects.filter(id=Session.objects.latest("created_at").conversation_id).update(hidden=True)
    theirs = Session.objects.filter(conversation__scope="acme", conversation__hidden=False)
    expected = list(theirs.order_by("-created_at", "-id").values_list("id", flat=True))
    pages = range(1, (len(expected) + 1) // 2 + 1)
    assert [each for page in pages for each in listed(root, scope="acme", p=page)] == expected


def test_a_queued_session_says_what_it_waits_for(root):
    queued, _ = live(phase="queued"), live()
    assert listed(root, phase="queued") == [queued.id]
    assert "queued It waits for the answer before it" in words(root.get(page_of(queued)))


def test_a_page_is_small_however_large_its_session(root):
    wide = "<" * 200_000
    calls = [
        (1, event)
        for n in range(30)
        for event in (ToolStart(f"c{n}", "t", [wide]), ToolResult(f"c{n}", "ok", wide))
    ]
    *begun, done = saying(wide * 5)
    session = ended([begun[0], *calls, begun[1], done], prompt=wide * 5)
    assert len(root.get(page_of(session)).content) < 2_000_000
    ids, more = [], True
    while more:
        reply = root.get(page_of(session, "events/"), {"after": len(ids)})
        assert len(reply.content) < 1_600_000
        ids, more = ids + [event["id"] for event in reply.json()["events"]], reply.json()["more"]
    assert ids == [str(number) for number in range(1, 64)]
    assert "too long to be shown whole" in words(signed_in("reader", "view_session").get(page_of(session)))


def test_the_timeline_pairs_calls_that_overlap(root):
    asked = [ToolApproval(name, name, {}) for name in ("a", "b", "c")]
    decided = [ToolStart("b", "b", {}), ToolResult("a", "denied", ""), ToolResult("b", "interrupted", "")]
    text = words(root.get(page_of(live(*asked, *decided, phase="waiting"))))
    for row in ("of a denied", "of b approved", "of c undecided", "tool b interrupted", "waits for its user"):
        assert row in text


def test_a_long_log_is_paged(root):
    session = ended(saying(*(f"w{number} " for number in range(450))))
    assert [len(root.get(page_of(session), {"events": n}).context["event_rows"]) for n in (1, 3, "x")] == [
        200,
        52,
        200,
    ]
    events = root.get(page_of(session, "events/"), {"after": 450}).json()["events"]
    assert [event["id"] for event in events] == ["451", "452"]


def test_pruned_damaged_and_deleted_sessions(root, settings):
    session, damaged = ended(EVENTFUL), live(TextDelta("a"), TextDelta("b"))
    Event.objects.filter(session=damaged, number=2).delete()
    reply = root.get(page_of(damaged))
    assert "This log is damaged: event 2 is missing" in words(reply)
    assert reply.context["parts"] == [("text", "b")]
    Event.objects.filter(session=damaged, number=1).update(data="{oops")
    assert "event 1 cannot be read" in words(root.get(page_of(damaged)))
    assert root.get(page_of(damaged, "events/")).json()["events"][0]["stored"] == "{oops"
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 0}
    list(retention.prune())
    text = words(root.get(page_of(session)))
    assert "It is mild." in text
    assert "events were pruned" in text
    Conversation.objects.update(hidden=True)
    assert listed(root) == []
    for missing in (session, uuid.uuid4(), "nonsense"):
        assert {root.get(page_of(missing, rest)).status_code for rest in ("change/", "events/")} <= {404, 302}
        assert root.get(page_of(missing)).status_code == 404


def test_several_sessions_export_as_an_archive():
    sessions, viewer = [ended(EVENTFUL), live()], signed_in("viewer", *VIEWER)
    archive = zipfile.ZipFile(io.BytesIO(act(viewer, "export", *sessions).getvalue()))
    for session in sessions:
        content = archive.read(f"session-{session}.jsonl")
        assert content == viewer.get(page_of(session, "export/")).getvalue()
        assert json.loads(content.splitlines()[0])["session"]["prompt"] == session.prompt
