"""The page's views and its feed, without a browser."""

import contextlib
import json
import re
from uuid import uuid4

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.management import call_command
from django.db import OperationalError, connection
from django.template import RequestContext, Template
from django.test.utils import CaptureQueriesContext

from sessions_app.web.pages import views
from tests.page import history
from tests.page.chat import conversation_url
from tests.support.client import Client
from tests.support.manual import examples
from tests.support.model_server import CALLS, DONE, STOP, call

BY_SCRIPT = {"Unbroken-For": "user%201"}


def test_every_view_is_its_owners_alone(server, signed_in, alice):
    bob = server.client("bob")
    for client, status in [(alice, 200), (bob, 404)]:
        client.finish(session := client.create())
        url = conversation_url(client, session)
        for path in (
            url,
            f"{url}/turns",
            f"{url}/export.md",
            f"{url}/export.json",
            f"/chat/details/{session}",
        ):
            assert signed_in.get(path).status_code == status, path
        assert (url in signed_in.get("/chat/list").text) == (status == 200)


def test_bad_input_names_its_cause(signed_in, alice):
    url = conversation_url(alice, alice.create())
    for path, status, cause in [
        ("/chat/list?rows=x", 400, "rows"),
        ("/chat/list?before=x", 400, "before"),
        ("/c/x/turns", 404, "conversation"),
        (f"{url}/turns?until={uuid4()}", 404, "session"),
        (f"{url}/turns?branch=%00", 404, "session"),
        (f"{url}/export.pdf", 404, "md or json"),
    ]:
        reply = signed_in.get(path, headers=BY_SCRIPT)
        assert reply.status_code == status and cause in reply.json()["error"]


def test_without_guests_a_visitor_must_sign_in(shared_server):
    with Client(shared_server().url) as visitor:
        assert visitor.get("/").headers["Location"] == "/accounts/login/?next=/"
        assert visitor.get("/chat/list", headers=BY_SCRIPT).status_code == 401
        assert visitor.get("/chat/feed").status_code == 401


def test_under_wsgi_the_page_says_what_to_change(rf):
    assert b"needs an ASGI server" in views.chat(rf.get("/")).content


def test_markdown_export_keeps_text_as_text(signed_in, alice, model):
    prompt = model.script([call("echo", {"text": "```"}), CALLS, DONE], ["```py\nopen"])
    alice.finish(first := alice.create(f"# 你好 ```\n{prompt}"))
    alice.finish(alice.follow_up(first, model.script(["Other branch.", STOP, DONE]), parentId=None))
    url = conversation_url(alice, first)
    reply = signed_in.get(f"{url}/export.md", params={"branch": first})
    assert reply.headers["Content-Disposition"].startswith(
        "attachment; filename*=utf-8''%23%20%E4%BD%A0%E5%A5%BD"
    )
    assert reply.text.startswith(
        f"# \\# 你好 \\`\\`\\` {prompt}\n\n## You\n\n````text\n# 你好 ```\n{prompt}\n````\n\n## scripted\n\n"
        '**echo** (ok)\n\n````json\n{\n  "text": "```"\n}\n````\n\n````text\n```\n````\n\n'
        "```py\nopen\n```\n\n> The answer failed."
    )
    assert "Other branch." in signed_in.get(f"{url}/export.md").text
    assert len(signed_in.get(f"{url}/export.json").json()["sessions"]) == 2


def test_markdown_export_keeps_code_and_fetches_nothing(signed_in, alice, model):
    code = "```java\nList<String> names;\n```\n"
    alice.finish(session := alice.create(model.script([f"![c](/a) <img src=a>\n{code}", STOP, DONE])))
    exported = signed_in.get(f"{conversation_url(alice, session)}/export.md").text
    assert exported.endswith(f"\n\n!\\[c](/a) &lt;img src=a>\n{code}")


@pytest.mark.django_db
def test_a_long_conversation_costs_the_queries_and_bytes_of_a_short_one(rf, admin_user):
    def cost(turns):
        request = rf.get("/")
        request.user, request._dont_enforce_csrf_checks = admin_user, True
        conversation = history.add_conversation(admin_user, turns)
        with CaptureQueriesContext(connection) as queries:
            page = views.chat(request, conversation_id=str(conversation.id))
        return len(queries), len(page.content)

    (short_queries, short_size), (long_queries, long_size) = cost(20), cost(500)
    assert short_queries == long_queries == 5
    assert long_size < short_size * 1.05


@pytest.mark.django_db
def test_the_manuals_template_shows_both_to_the_owner_only(rf, admin_user):
    session = history.add_conversation(admin_user, 1).sessions.get()
    request = rf.get("/")
    for user, shown in [(admin_user, True), (AnonymousUser(), False)]:
        request.user = user
        page = Template(examples("chat-page.md", "django")[0]).render(
            RequestContext(request, {"session_id": session.id})
        )
        assert (f'data-session="{session.id}"' in page) == ("<unbroken-chat" in page) == shown


@pytest.mark.django_db(transaction=True)
def test_a_database_outage_is_a_503_with_retry_after(rf, admin_user):
    def unavailable(*_):
        raise OperationalError("database is locked")

    request = rf.get("/")
    request.user, request._dont_enforce_csrf_checks = admin_user, True
    with connection.execute_wrapper(unavailable):
        page = views.chat(request)
    assert (page.status_code, page["Retry-After"]) == (503, "1")


def test_static_files_suit_a_manifest_storage(settings, tmp_path):
    settings.STATIC_ROOT = tmp_path
    settings.STORAGES = {
        "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
    }
    call_command("collectstatic", interactive=False, verbosity=0)
    assert list(tmp_path.glob("sessions_app/start-chat.*.js"))


@contextlib.contextmanager
def feed_of(client):
    """The `ids` of each change, from the moment that the feed is open."""
    with client.stream("GET", "/chat/feed?es-meta=x&recover=true&channel=other") as reply:
        lines = reply.iter_lines()
        assert "event: stream-open" in lines
        yield (json.loads(line[6:])["ids"] for line in lines if line.startswith("data: {"))


def test_the_feed_hears_of_another_workers_changes_without_redis(make_site, database):
    site = make_site(database)
    history.add_to(site, "alice", 1)
    site.sql("UPDATE sessions_app_conversation SET updated_at = '2020-01-01 00:00:00'")
    here, there = site.serve(), site.serve()
    with feed_of(here.client("alice")) as changes:
        # As if it had been deleted and purged between two polls.
        site.sql("DELETE FROM sessions_app_session")
        site.sql("DELETE FROM sessions_app_conversation")
        assert next(changes) is None
        there.client("bob").create()
        new = there.client("alice").post("/sessions", json={"prompt": "hi"}).json()["conversationId"]
        assert next(filter(None, changes)) == [new]


@pytest.mark.django_db
def test_a_page_of_turns_is_bounded_in_size_and_paging_reaches_them_all(admin_client, admin_user):
    conversation = history.add_conversation(admin_user, 7)
    conversation.sessions.update(prompt="x" * 200_000)
    conversation.sessions.filter(number=3).update(prompt="x" * 900_000)
    pages, until = [], ""
    while until or not pages:
        page = admin_client.get(f"/c/{conversation.id}/turns", {"until": until}).text
        pages.append(re.findall(r'data-number="(\d+)"', page))
        until = re.search('data-parent="(.*?)"', page)[1]
    assert pages == [["6", "7"], ["4", "5"], ["3"], ["1", "2"]]


def test_sign_in_leads_to_login_url_whatever_its_name(rf, settings):
    settings.LOGIN_URL = "/sso/start"
    request = rf.get("/tickets/?id=1")
    request.user = AnonymousUser()
    page = Template("{% load unbroken %}{% unbroken_chat %}").render(RequestContext(request))
    assert 'href="/sso/start?next=%2Ftickets%2F%3Fid%3D1"' in page
