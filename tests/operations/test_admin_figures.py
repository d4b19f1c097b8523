"""The admin site's lists, searches and figures."""

import random
import re
from collections import Counter
from datetime import timedelta

import msgspec
import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from sessions_app.admin import sessions as sessions_admin
from sessions_app.models import Conversation, Session, UsageRecord, Worker
from sessions_app.protocol.events import (
    Cancelled,
    Done,
    Error,
    Start,
    TextDelta,
    Usage,
)
from tests.support import bulk

from .logs import EVENTFUL, SESSIONS, ended, live, page_of, saying
from .staff import APP, listed, words

pytestmark = pytest.mark.django_db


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


def test_feedback_is_found_and_shown_as_text(root):
    ended(EVENTFUL)
    up, down = ended(EVENTFUL, rating="up", days_ago=1), ended(EVENTFUL, rating="down", comment="<b>No</b>")
    for kind, expected in {"any": [down, up], "up": [up], "comment": [down]}.items():
        assert listed(root, feedback=kind) == [session.id for session in expected]
    for page in (SESSIONS, page_of(down)):
        assert "rated down <b>No</b>" in words(root.get(page))


def test_the_list_shows_the_tokens_used(root):
    ended(EVENTFUL)
    assert "cut off: length 3.4 s 1,200" in words(root.get(SESSIONS))


def test_a_search_says_when_it_stops_early(root, monkeypatch):
    monkeypatch.setattr(sessions_admin, "MOST_MATCHES", 2)
    newest = [ended(saying("same"), days_ago=days).id for days in (1, 2, 3)][:2]
    assert listed(root, q="same") == newest
    assert "the newest 2 matches" in words(root.get(SESSIONS, {"q": "same"}))
    assert "A search may have" in words(root.get(SESSIONS, {"q": "a " * 2000}))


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


@pytest.mark.thorough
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
            session = ended(timed, users.get(user), days_ago=row["days"], guest=user == "(guest)", **place)
        row["rating"], row["comment"] = [("", ""), ("up", ""), ("down", ""), ("down", "No"), ("up", "")][
            number % 5
        ]
        Session.objects.filter(id=session.id).update(rating=row["rating"], comment=row["comment"])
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
        rated = Counter(row["rating"] for row in over if row["rating"])
        assert figures["Rated"] == str(rated.total())
        assert figures["Of those, up"] == (f"{rated['up'] / rated.total():.1%}" if rated else "–")
        assert Counter({each.name: sum(each.values) for each in shown["plots"][-1].series}) == rated
        assert shown["plots"][-1].series[0].values[:3] == [0] * 3
        found = root.get(SESSIONS, chosen | {"feedback": "down"}).context["cl"].result_count
        assert found == sum(row["rating"] == "down" for row in mine)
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
