"""What the admin site and `replay_session` tell of runs that really ran."""

import contextlib
import io
import re

import pytest
from django.core.management import call_command

from sessions_app import api
from sessions_app.models import JournalRecord
from sessions_app.testing import fake_model, run_sessions
from tests.runs.conftest import install, user
from tests.runs.support import ask, reply_to

from .logs import page_of
from .staff import VIEWER, signed_in, words

__all__ = ["install", "user"]


@api.tool(approval=True)
def refund(amount: int) -> str:
    return "sent"


class Returns(api.Assistant):
    def get_instructions(self, run):
        return f"Help {run.user.first_name} <b>kindly</b>."

    async def answer(self, run):
        await run.step("find", lambda: {"total": 200})
        with contextlib.suppress(ZeroDivisionError):
            await run.step("divide", lambda: 1 / 0)
        await run.ask("Why?", str)
        await run.generate()
        await run.call(refund, amount=200)


@pytest.fixture
def session(install, user):
    """It waits for the approval."""
    install(Returns)
    with fake_model("Sorry to hear that."):
        reply_to(session := ask(user, subject=user, context={"plan": "gold"}, scope="acme"), "broken")
    return session


def test_a_page_shows_the_instructions_the_steps_and_the_worker(session):
    text = words(signed_in("viewer", *VIEWER).get(page_of(session.id)))
    for expected in (
        "Assistant returns Scope acme Subject auth.user",
        'Instructions Help Alice <b>kindly</b>. Context {"plan": "gold"}',
        'step find returned {"total": 200}',
        'step divide raised ZeroDivisionError("division by zero")',
        "question “Why?” answered by alice",
        "request to careful",
        "tool refund under way",
    ):
        assert expected in text
    assert re.search(r"Worker \S+:\d+", text)
    assert "step find" not in words(signed_in("reader", "view_session").get(page_of(session.id)))
    JournalRecord.objects.filter(number=1).update(data="{oops")
    assert "Its journal is damaged" in words(signed_in("other", *VIEWER).get(page_of(session.id)))


def test_a_stop_by_staff_names_them_and_denies_nothing(session):
    staff = signed_in("maria", *VIEWER, "change_session")
    staff.post(page_of(session.id, "cancel/"))
    run_sessions()
    text = words(staff.get(page_of(session.id)))
    assert "It was stopped by maria." in text and "approval of refund nobody decided" in text
    call_command("replay_session", str(session.id), "--verify", stdout=(printed := io.StringIO()))
    assert printed.getvalue().endswith("[refund did not run: nobody decided]\n[cancelled by maria]\n")
