"""Sources, data and files, wherever a stored answer is shown."""

import io

import pytest
from django.core.management import call_command

from sessions_app.management.terminal import Transcript
from sessions_app.store import log

from .logs import SOURCED, ended, page_of
from .staff import words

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
    assert timeline.partition(" Id At Gap ")[0].count("progress") == 1
    assert "source 1 Returns" in timeline


def test_the_markdown_export_has_them_as_text(root):
    session = ended(SOURCED, root.user)
    text = root.get(f"/c/{session.conversation_id}/export.md").getvalue().decode()
    assert r"- \[1\] [Returns &lt;b\>\[x\]](<https://a.example/(1)>): 30 days" in text
    assert all(each in text for each in ("Order 7", '"total": 5', "order.csv"))
    assert "Looking" not in text
