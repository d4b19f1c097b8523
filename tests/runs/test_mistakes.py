"""Slips in a host's approval rules and hooks work as meant, or are reported where their author looks."""

import logging

import pytest
from django.core.exceptions import ImproperlyConfigured

from sessions_app import api
from sessions_app.testing import Call, fake_model
from tests.runs.support import ask


@pytest.fixture
def phase_of(install, user):
    def phase_of(servings, **options):
        @api.tool(**options)
        def plan(day: str, servings: int = 2) -> str:
            return "Planned."

        class Cook(api.Assistant):
            tools = (plan,)

        install(Cook)
        with fake_model(Call("plan", {"day": "Monday", "servings": servings}), "Done."):
            return ask(user).snapshot()["phase"]

    return phase_of


async def is_large(context, *, servings):
    return servings > 6


@pytest.mark.parametrize(
    "rule",
    [
        lambda context, servings: servings > 6,
        lambda context, **given: given["servings"] > 6,
        lambda context, servings, day, most=6: servings > most,
        is_large,
    ],
)
def test_a_rule_gets_the_arguments_that_it_names(phase_of, rule):
    assert [phase_of(servings, approval=rule) for servings in (6, 7)] == ["completed", "waiting"]


@pytest.mark.parametrize(
    "rule",
    [
        lambda: True,
        lambda n: n == 5,
        lambda servings: True,
        lambda context, serving: True,
        lambda context, serving=0: True,
    ],
)
def test_a_rule_that_cannot_be_called_is_refused_at_once(phase_of, rule):
    with pytest.raises(ImproperlyConfigured, match=r"rule of the tool plan .* \(day, servings\)"):
        phase_of(1, approval=rule)


def test_a_rule_that_raises_is_logged_with_its_place_and_the_call_waits(phase_of, caplog):
    assert phase_of(1, approval=lambda context: context.subject.size > 6) == "waiting"
    assert "AttributeError" in caplog.text
    assert __file__ in caplog.text


@pytest.mark.parametrize(("approver", "warned"), [("auth.change_user", False), ("auth.chnage_user", True)])
def test_waiting_for_an_unknown_permission_is_logged(phase_of, caplog, approver, warned):
    assert phase_of(1, approver=approver) == "waiting"
    assert (f"waits for the permission {approver}" in caplog.text) == warned


@pytest.mark.parametrize(("debug", "level"), [(True, logging.WARNING), (False, logging.INFO)])
def test_a_fault_in_a_request_hook_is_a_warning_with_debug(install, user, rf, settings, caplog, debug, level):
    class Faulty(api.Assistant):
        def get_subject(self, request, data):
            raise ValueError("My own slip")

    install(Faulty)
    settings.DEBUG = debug
    request = rf.post("/")
    request.user = user
    with caplog.at_level(logging.INFO, "sessions_app"), pytest.raises(api.Refusal, match="is wrong"):
        api.start("Hello", request=request)
    assert [(each.levelno, str(each.exc_info[1])) for each in caplog.records] == [(level, "My own slip")]
