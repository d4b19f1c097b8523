"""Staff in the admin site, through Django's client."""

import html
import re

from django.contrib.auth.models import Permission, User
from django.test import Client

from .logs import SESSIONS

APP = "/admin/sessions_app/"
VIEWER = ["view_session", "view_event"]


def signed_in(name, *permissions, **flags):
    user = User.objects.create(username=name, **{"is_staff": True, **flags})
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def words(reply):
    assert reply.status_code == 200
    markup = re.sub(r"(?s)<(script|template).*?</\1>", "", reply.content.decode())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def listed(client, **query):
    return [session.id for session in client.get(SESSIONS, query).context["cl"].result_list]


def act(client, action, *rows, url=SESSIONS):
    return client.post(url, {"action": action, "_selected_action": [row.pk for row in rows], "index": 0})
