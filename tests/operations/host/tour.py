"""Run with this project's settings: visit the admin pages, and delete a user through a proxy."""

import django
from django.core.management import call_command
from django.test import Client


def tour():
    from sessions_app.models import Conversation, Session, Worker
    from sessions_app.store import retention
    from tests.operations.host.models import Customer, Member
    from tests.operations.logs import EVENTFUL, SESSIONS, ended, page_of

    call_command("migrate", run_syncdb=True, verbosity=0)
    client, member = Client(), Member.objects.create(number=987654)
    client.force_login(Member.objects.create(number=1, is_superuser=True))
    session, other = ended(EVENTFUL, member), ended(EVENTFUL)
    for query in ("q=987654", "user=987654", "user=987654&since=2001-01-01"):
        page = client.get(f"{SESSIONS}?{query}").text
        assert str(session) in page and str(other) not in page, query
    for url in (page_of(session), "/admin/sessions_app/usagerecord/?period=day"):
        assert "987654" in client.get(url).text, url
    Worker.objects.create(name="web-1:1")
    assert "ready" in client.get("/admin/sessions_app/worker/").text
    assert "ub_" in client.post("/admin/sessions_app/token/add/", {"user": member.pk}).text
    assert "Member 987654" in client.get("/admin/sessions_app/token/?q=9876").text
    Customer.objects.filter(number=987654).delete()
    list(retention.purge())
    assert list(Session.objects.all()) == [other] and Conversation.objects.count() == 1
    print("toured")


if __name__ == "__main__":
    django.setup()
    tour()
