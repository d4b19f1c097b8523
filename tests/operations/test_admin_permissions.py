"""Who may see and do what in the admin site, and API tokens."""

import html
import io
import re
from urllib.parse import urljoin

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.test import Client

from sessions_app.models import Event, Session, Token, Worker
from sessions_app.protocol.events import (
    Note,
    TextDelta,
    ToolStart,
)
from sessions_app.store import tokens

from .logs import EVENTFUL, SESSIONS, ended, live, page_of
from .staff import APP, VIEWER, act, signed_in, words

pytestmark = pytest.mark.django_db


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


def test_notes_never_leave_the_database(root):
    note = Note("web-1:1", step_extra="SIGNATURE", provider_call_id="SIGNATURE")
    session = live(ToolStart("c", "tool", {}), note=note, notes='{"2":"SIGNATURE"}')
    for rest in ("change/", "events/", "export/"):
        content = root.get(page_of(session, rest)).getvalue()
        assert b"web-1:1" in content
        assert b"SIGNATURE" not in content
    assert root.get(SESSIONS, {"notes__contains": "SIG"}).status_code == 400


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


def test_recent_actions_lead_to_no_error_page_and_show_no_row():
    clerk, session = signed_in("clerk", "add_token", "change_session"), live(TextDelta("private"))
    clerk.post(f"{APP}token/add/", {"user": clerk.user.pk, "name": "script"})
    clerk.post(page_of(session, "cancel/"))
    links = re.findall(r'href="([^"]+/change/)"', clerk.get("/admin/").text)
    said = [words(clerk.get(link, follow=True)) for link in links]
    assert "Cancelled. You may not view it." in said[0] and "private" not in said[0]
    assert "“script”: Added. You may not view it." in said[1]
    assert signed_in("other", "change_session").get(links[0]).status_code == 403
    clerk.user.user_permissions.add(*Permission.objects.filter(codename="view_session"))
    session.conversation.delete()
    assert "It has been deleted since." in words(clerk.get(links[0], follow=True))


def test_a_token_for_another_needs_the_right_to_change_users(root):
    client = signed_in("clerk", "add_token")
    assert "Select a valid choice" in words(client.post(f"{APP}token/add/", {"user": root.user.pk}))
    client.post(f"{APP}token/add/", {"user": client.user.pk})
    assert Token.objects.get().user == client.user
