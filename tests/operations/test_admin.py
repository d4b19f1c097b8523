"""The admin site's pages, through Django's client."""

import html
import io
import json
import random
import re
import uuid
import zipfile
from collections import Counter
from datetime import timedelta
from urllib.parse import urljoin

import msgspec
import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from sessions_app.admin import sessions as sessions_admin
from sessions_app.models import Conversation, Event, Session, Token, UsageRecord, Worker
from sessions_app.protocol.events import (
    Cancelled,
    Done,
    Error,
    Note,
    Start,
    TextDelta,
    ToolApproval,
    ToolResult,
    ToolStart,
    Usage,
)
from sessions_app.store import retention, tokens
from tests.support import bulk

from .logs import EVENTFUL, INTERRUPTED, SESSIONS, ended, live, page_of, saying
from .staff import APP, VIEWER, act, listed, signed_in, words

pytestmark = pytest.mark.django_db


@pytest.fixture
def root():
    return signed_in("root", is_superuser=True)


def test_each_view_needs_its_permission():
    owner = signed_in("owner", is_staff=False)
    session = live(TextDelta("private"), owner=owner.user)
    tokens.issue(token := Token(user=owner.user))
    worker = Worker.objects.create(name="web-1:1")
    needs = {
        ("get", SESSIONS): {"view_session"},
        ("get", page_of(session)): {"view_session"},
        ("get", page_of(session, "history/")): {"view_session"},
        ("get", page_of(session, "events/")): set(VIEWER),
        ("get", page_of(session, "export/")): set(VIEWER),
        ("post", page_of(session, "cancel/")): {"change_session"},
        ("get", f"{APP}worker/"): {"view_worker"},
        ("get", f"{APP}worker/{worker.id}/change/"): {"view_worker"},
        ("get", f"{APP}usagerecord/"): {"view_usagerecord"},
        ("get", f"{APP}token/"): {"view_token"},
        ("get", f"{APP}token/{token.id}/change/"): {"view_token"},
        ("get", f"{APP}token/{token.id}/history/"): {"view_token"},
        ("post", f"{APP}token/{token.id}/revoke/"): {"change_token"},
        ("get", f"{APP}token/add/"): {"add_token"},
    }
    outsiders = [Client(), owner, signed_in("stranger", *VIEWER, is_staff=False)]
    changing = {"change_session", "change_token", "change_worker", "delete_session", "delete_token"}
    held = [set(), {"view_session"}, {"view_event"}, set(VIEWER), changing, set().union(*needs.values())]
    staff = [(signed_in(f"staff{number}", *each), each) for number, each in enumerate(held)]
    for (method, url), needed in needs.items():
        for client in outsiders:
            assert getattr(client, method)(url).url.startswith("/admin/login/"), url
        for client, permissions in staff:
            allowed = 200 if method == "get" else 302
            assert getattr(client, method)(url).status_code == (allowed if needed <= permissions else 403), (
                url
            )


@pytest.mark.parametrize(
    "permission", ["view_session", "view_worker", "view_token", "view_usagerecord", "add_token"]
)
def test_every_link_that_is_shown_can_be_opened(permission):
    client = signed_in("clerk", permission)
    live(TextDelta("a"), owner=client.user, worker=Worker.objects.create(name="web-1:1"))
    ended(EVENTFUL, client.user, scope="acme", assistant="desk")
    tokens.issue(Token(user=client.user))
    pages, seen = [("/admin/", client.get("/admin/"))], {"/admin/"}
    if permission == "add_token":
        pages.append((f"{APP}token/add/", client.post(f"{APP}token/add/", {"user": client.user.pk})))
    for address, reply in pages:
        assert reply.status_code in (200, 302), address
        for link in re.findall(r'<a [^>]*?href="([^"#]+)', reply.content.decode()):
            target = urljoin(address, html.unescape(link))
            if target.startswith("/admin/") and (path := target.partition("?")[0]) not in seen:
                seen.add(path)
                pages.append((target, client.get(target)))
    assert any(path.startswith(APP + permission.partition("_")[2]) for path in seen)


def test_metrics_need_their_permissions():
    def scraped(*permissions):
        return signed_in("+".join(("staff", *permissions)), *permissions).get("/metrics")

    assert [scraped(*held).status_code for held in ([], VIEWER, ["view_worker"])] == [403] * 3
    live(phase="queued", free=True, background=True)
    text = scraped("view_usagerecord").text
    assert 'sessions_live{phase="queued"} 1.0' in text and "sessions_unclaimed 0.0" in text
    assert "unbroken_workers" not in text
    call_command("create_token", "scraper", "--metrics", stdout=(printed := io.StringIO()))
    bearer = {"Authorization": f"Bearer {printed.getvalue().split()[-1]}"}
    assert "unbroken_workers" in Client().get("/metrics", headers=bearer).text
    assert not User.objects.get(username="scraper").has_perm("sessions_app.view_session")


def test_nobody_adds_edits_or_deletes_a_session(root):
    session = ended(EVENTFUL)
    for url in (f"{SESSIONS}add/", page_of(session), page_of(session, "delete/")):
        assert root.post(url, {"post": "yes", "prompt": "edited"}).status_code == 403
    act(root, "delete_selected", session)
    assert (Session.objects.get().prompt, Event.objects.count()) == ("hello", 10)


def test_events_are_shown_only_with_their_permission():
    session, client = ended(EVENTFUL), signed_in("reader", "view_session")
    reply = client.get(page_of(session))
    assert "It is mild." in words(reply)
    assert b"withdrawn words" not in reply.content
    assert "Content-Disposition" not in act(client, "export", session)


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
        'retrying {"seconds": 5, "code": "overloaded"}',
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


def test_notes_never_leave_the_database(root):
    note = Note("web-1:1", step_extra="SIGNATURE", provider_call_id="SIGNATURE")
    session = live(ToolStart("c", "tool", {}), note=note, notes='{"2":"SIGNATURE"}')
    for rest in ("change/", "events/", "export/"):
        content = root.get(page_of(session, rest)).getvalue()
        assert b"web-1:1" in content
        assert b"SIGNATURE" not in content
    assert root.get(SESSIONS, {"notes__contains": "SIG"}).status_code == 400


def test_sessions_are_found(root, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    ann = User.objects.create(username="ann", email="ann@example.com")
    old = ended(saying("The CAFÉ is 100% open"), ann, "营业时间", days_ago=3)
    guest, running = ended(EVENTFUL, prompt="anneal the steel"), live(owner=root.user)
    Session.objects.filter(id=guest.id).update(model="tiny", assistant="desk")
    Conversation.objects.filter(id=old.conversation_id).update(scope="acme")
    UsageRecord.objects.filter(pk=old.id).update(reason="rate_limited")
    settings.UNBROKEN = {"MODELS": {"tiny": {"PROVIDER": "demo", "LABEL": "Très Rapide"}}}
    day = timezone.localdate(old.created_at).isoformat()
    for query, expected in [
        ({}, [running, guest, old]),
        ({"q": f" {old.id} "}, [old]),
        ({"q": old.id.hex[:8].upper()}, [old]),
        ({"q": f"https://example.com/c/{guest.conversation_id}?x=1"}, [guest]),
        ({"q": "ann@example"}, [old]),
        ({"q": "ann"}, [guest, old]),
        ({"q": "open café"}, [old]),
        ({"q": '"open café"'}, []),
        ({"q": "营业"}, [old]),
        ({"q": "%"}, [old]),
        ({"q": "tiny"}, [guest]),
        ({"q": "très rapide"}, [guest]),
        ({"q": "rate_limited"}, [old]),
        ({"assistant": "desk"}, [guest]),
        ({"assistant": "(none)"}, [running, old]),
        ({"scope": "acme"}, [old]),
        ({"user": " Ann "}, [old]),
        ({"user": "(guest)"}, [guest]),
        ({"phase": "live"}, [running]),
        ({"phase": "completed", "model": "large"}, [old]),
        ({"since": day, "until": day}, [old]),
        ({"since": timezone.localdate() - timedelta(days=1), "q": "ann"}, [guest]),
        ({"conversation": old.conversation_id}, [old]),
    ]:
        assert listed(root, **query) == [session.id for session in expected], query


def test_users_are_told_apart_by_case_and_found_without_it(root):
    sessions = {
        name: ended(EVENTFUL, User.objects.create(username=name)).id for name in ("bob", "Bob", "Émile")
    }
    for typed, name in [
        ("bob", "bob"),
        ("Bob", "Bob"),
        ("émile", "Émile"),
        ("e\u0301mile", "Émile"),
        ("emile", "Émile"),
    ]:
        assert listed(root, user=typed) == [sessions[name]]
    assert listed(root, q="émile") == [sessions["Émile"]]
    assert "These are the figures of Bob and bob." in words(root.get(f"{APP}usagerecord/?user=BOB"))


def test_the_list_shows_the_tokens_used(root):
    ended(EVENTFUL)
    assert "cut off: length 3.4 s 1,200" in words(root.get(SESSIONS))


def test_a_search_says_when_it_stops_early(root, monkeypatch):
    monkeypatch.setattr(sessions_admin, "MOST_MATCHES", 2)
    newest = [ended(saying("same"), days_ago=days).id for days in (1, 2, 3)][:2]
    assert listed(root, q="same") == newest
    assert "the newest 2 matches" in words(root.get(SESSIONS, {"q": "same"}))
    assert "A search may have" in words(root.get(SESSIONS, {"q": "a " * 2000}))


def test_cancel_asks_once_and_is_recorded(root):
    running, over = live(), ended(EVENTFUL)
    act(signed_in("viewer", *VIEWER), "cancel", running)
    assert root.get(page_of(running, "cancel/")).status_code == 405
    forged = Client(enforce_csrf_checks=True)
    forged.force_login(root.user)
    assert forged.post(page_of(running, "cancel/")).status_code == 403
    assert not Session.objects.filter(free=True).exists()
    act(root, "cancel", running, over)
    assert dict(Session.objects.values_list("id", "phase")) == {
        running.id: "cancelling",
        over.id: "completed",
    }
    assert Session.objects.get(id=running.id).stopped_by == "root"
    assert LogEntry.objects.get().object_id == str(running.id)


def test_several_sessions_export_as_an_archive():
    sessions, viewer = [ended(EVENTFUL), live()], signed_in("viewer", *VIEWER)
    archive = zipfile.ZipFile(io.BytesIO(act(viewer, "export", *sessions).getvalue()))
    for session in sessions:
        content = archive.read(f"session-{session}.jsonl")
        assert content == viewer.get(page_of(session, "export/")).getvalue()
        assert json.loads(content.splitlines()[0])["session"]["prompt"] == session.prompt


def test_a_token_is_shown_once_and_can_be_revoked(root):
    ann = User.objects.create(username="ann")
    reply = root.post(f"{APP}token/add/", {"user": ann.pk, "name": "script"})
    secret = re.search(r"ub_[\w-]{40,}", words(reply))[0]
    assert "no-store" in reply["Cache-Control"]
    assert tokens.user_of(secret) == ann
    token = Token.objects.get()
    for url in (f"{APP}token/", f"{APP}token/{token.pk}/change/", "/admin/"):
        assert not re.search(f"{secret}|{token.digest}", root.get(url).content.decode())
    assert root.post(f"{APP}token/{token.pk}/change/", {"user": root.user.pk}).status_code == 403
    act(signed_in("reader", "view_token"), "revoke", token, url=f"{APP}token/")
    assert tokens.user_of(secret) == ann
    act(root, "revoke", token, url=f"{APP}token/")
    assert tokens.user_of(secret) is None


def test_a_reload_makes_no_second_token_and_its_page_revokes_it(root):
    form = {"user": root.user.pk, "csrfmiddlewaretoken": "of this showing"}
    assert "Revoke this token" in root.post(f"{APP}token/add/", form).text
    again = root.post(f"{APP}token/add/", form, follow=True)
    assert "was made already" in words(again) and "ub_" not in again.text
    assert f"token/{Token.objects.get().pk}/revoke/" in again.text
    after = root.post(f"{APP}token/{Token.objects.get().pk}/revoke/", follow=True)
    assert Token.objects.get().revoked_at and "Revoke this token" not in after.text
    assert "ub_" in root.post(f"{APP}token/add/", form | {"csrfmiddlewaretoken": "of another"}).text


def test_a_token_for_another_needs_the_right_to_change_users(root):
    client = signed_in("clerk", "add_token")
    assert "Select a valid choice" in words(client.post(f"{APP}token/add/", {"user": root.user.pk}))
    client.post(f"{APP}token/add/", {"user": client.user.pk})
    assert Token.objects.get().user == client.user


def test_workers_show_their_heartbeats_and_sessions(root):
    busy = Worker.objects.create(name="a:1")
    Worker.objects.create(name="b:2", draining=True)
    Worker.objects.create(name="c:3", heartbeat_at=timezone.now() - timedelta(minutes=5))
    held = live(worker=busy)
    text = words(root.get(f"{APP}worker/"))
    assert re.search(r"a:1 ready .* 1 0 b:2 draining .* 0 0 c:3 silent 5\.\d min ago", text)
    assert listed(root, worker=busy.id) == [held.id]


def test_the_overview_adds_up(root):
    assert "Nothing in this period" in words(root.get(f"{APP}usagerecord/"))
    ann = User.objects.create(username="ann")
    for owner, days_ago in ((ann, 0.01), (ann, 3), (None, 3), (ann, 40)):
        ended(EVENTFUL, owner, days_ago=days_ago)
    ended(saying("quick"), ann)
    reply = root.get(f"{APP}usagerecord/")
    text = words(reply)
    assert "Sessions 4 Failed 0.0% First token, median 400 ms First token, p95 400 ms Tokens 3,602" in text
    assert "ann 3 0.0% 2,001 401 0.0120 (guest) 1 0.0% 1,000 200 0.0060" in text
    assert "cut off: length 3 75.0% completed 1 25.0%" in text
    assert sum(reply.context["plots"][0].series[0].values) == 4
    for query, count in (("period=day", 2), ("period=quarter", 5), ("user=ann", 3), ("model=other", 0)):
        assert f"Sessions {count} Failed" in words(root.get(f"{APP}usagerecord/?{query}"))


def test_the_overview_and_the_list_agree_with_a_count_under_each_filter(root):
    chance = random.Random(3)
    users = {name: User.objects.create(username=name) for name in ("bob", "Bob", *"abcdefghijklmnopqr")}
    endings = [Done("stop"), Done("unknown"), Done("length"), Error("No.", "busy"), Cancelled()]
    made = []
    for number in range(90):
        user = [*users, "(guest)", "(no user)"][number % 22]
        row = {"user": user, "model": chance.choice(["large", "small"]), "live": number % 7 == 0}
        place = {"assistant": chance.choice(["", "desk"]), "scope": chance.choice(["", "acme", "Acme"])}
        row |= {name: value or "(none)" for name, value in place.items()}
        row |= {
            "days": chance.choice([0.001, 3, 20]),
            "usage": Usage(chance.randrange(5000), chance.randrange(900)),
        }
        row["ending"] = msgspec.structs.replace(chance.choice(endings), usage=row["usage"])
        if row["live"]:
            session = live(owner=users.get(user), guest=user == "(guest)", **place)
            Session.objects.filter(id=session.id).update(model=row["model"])
        else:
            timed = [(0, Start(row["model"])), (5, TextDelta("a")), (5, row["ending"])]
            ended(timed, users.get(user), days_ago=row["days"], guest=user == "(guest)", **place)
        made.append(row)

    single = [
        {name: row[name]}
        for name in ("user", "model", "assistant", "scope")
        for row in made[:2] + made[20:22]
    ]
    for chosen in [{}, *single, {"user": "r"}, {"scope": "acme", "assistant": "desk", "model": "large"}]:
        mine = [row for row in made if chosen.items() <= row.items()]
        assert root.get(SESSIONS, chosen).context["cl"].result_count == len(mine), chosen
        over = [row for row in mine if not row["live"] and row["days"] < 6]
        used = [
            (row["usage"].input_tokens, row["usage"].output_tokens, *bulk.PRICES[row["model"]])
            for row in over
        ]
        shown = root.get(f"{APP}usagerecord/", chosen).context
        figures = {name: value.replace(",", "") for name, value in shown["figures"].items()}
        assert figures["Live now"] == str(sum(row["live"] for row in mine)), chosen
        assert figures["Sessions"] == str(len(over))
        assert figures["Tokens"] == str(sum(read + written for read, written, _, _ in used))
        assert float(figures["Cost"]) == pytest.approx(
            sum(a * c + b * d for a, b, c, d in used) / 1e6, abs=1e-4
        )
        plain = sum(getattr(row["ending"], "finish_reason", "") in ("stop", "unknown") for row in over)
        assert [count for badge, count, _ in shown["endings"] if ">completed<" in badge] == [str(plain)] * (
            plain > 0
        )

    pages = [
        root.get(f"{APP}usagerecord/", {"period": "month", "users": n}).context["tables"][-1] for n in (1, 2)
    ]
    by_user = {row["name"]: int(row["cells"][0]) for page in pages for row in page["rows"]}
    assert by_user == Counter(row["user"] for row in made if not row["live"])


def test_queries_do_not_grow_with_the_data(root):
    def queries():
        urls = [SESSIONS, f"{SESSIONS}?q=refund", page_of(Session.objects.first()), f"{APP}usagerecord/"]
        with CaptureQueriesContext(connection) as made:
            assert {root.get(url).status_code for url in urls} == {200}
        return len(made)

    bulk.fill(12, days=1)
    few = queries()
    bulk.fill(300, users=40, days=1, seed=2)
    assert queries() == few
