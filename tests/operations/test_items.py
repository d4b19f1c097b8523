"""Sources, data and files, wherever a stored answer is shown."""

import io

import pytest
from django.core.files.base import ContentFile
from django.core.management import call_command

from sessions_app import api
from sessions_app.management.terminal import Transcript
from sessions_app.models import Session
from sessions_app.protocol.request import Attached, Request
from sessions_app.store import log, uploads

from .logs import SOURCED, ended, page_of
from .staff import signed_in, words

pytestmark = pytest.mark.django_db

LINES = [
    "source 1: Returns <b>[x] https://a.example/(1)",
    'card: {"template"',
    "file: order.csv (text/csv, 1,200 bytes)",
]


def test_the_admin_site_and_the_terminal_show_them(root):
    session = ended(SOURCED)
    call_command("replay_session", str(session.id), stdout=(printed := io.StringIO()))
    page = words(root.get(page_of(session)))
    for shown in (page, printed.getvalue(), Transcript().of_answer(log.answer_of(session))):
        assert all(line in shown for line in LINES)
    timeline = page.partition("Timeline")[2]
    assert timeline.partition(" Id At Gap ")[0].count("progress Looking") == 1
    assert "source 1 Returns" in timeline


def test_staff_can_open_the_files_of_a_session_and_no_others(root):
    session = api.start("Read it", user=root.user)
    mine = uploads.hand_over(Session.objects.get(), ContentFile("<b>Hi</b>", "<i>.html"))
    Session.objects.update(**Request([Attached(mine)]).to_columns())
    page, address = root.get(page_of(session.id)), page_of(session.id, f"files/{mine.id}/")
    assert mine.name in words(page) and f'href="{address}"' in page.text
    reply = root.get(address)
    assert (reply.getvalue(), reply["Content-Type"]) == (b"<b>Hi</b>", "application/octet-stream")
    assert signed_in("clerk", "view_event", "change_session").get(address).status_code == 403
    assert root.get(page_of(ended(SOURCED), f"files/{mine.id}/")).status_code == 404


def test_the_markdown_export_has_them_as_text(root):
    session = ended(SOURCED, root.user)
    text = root.get(f"/c/{session.conversation_id}/export.md").getvalue().decode()
    assert r"- \[1\] [Returns &lt;b\>\[x\]](<https://a.example/(1)>): 30 days" in text
    assert all(each in text for each in ("Order 7", '"total": 5', "order.csv"))
    assert "Looking" not in text
