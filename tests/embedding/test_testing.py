"""What a host's own tests get, inside the transaction of pytest-django's `db`."""

import pytest
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.test import TestCase
from django.urls import include, path

from sessions_app import api
from sessions_app.models import Worker
from sessions_app.testing import Call, Fail, arun_sessions, fake_model, run_sessions
from sessions_app.tools import tool


@tool(approval=True)
def add_group(name: str) -> str:
    """Add a group."""
    return Group.objects.create(name=name).name


@tool()
async def count_groups() -> str:
    """Count the groups."""
    return str(await Group.objects.acount())


def waiting_view(request):
    return HttpResponse(api.start("sync", user=None).result()["text"])


async def async_waiting_view(request):
    session = await api.astart("async", user=None)
    return HttpResponse((await session.aresult())["text"])


urlpatterns = [
    path("sync", waiting_view),
    path("async", async_waiting_view),
    path("ai/", include("sessions_app.urls")),
]


@pytest.fixture(autouse=True)
def host(settings):
    settings.ROOT_URLCONF = __name__
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if name.startswith("django.")]


def test_tools_approvals_and_receivers_share_the_tests_transaction(user, settings):
    def note(snapshot, **_):
        Group.objects.create(name=snapshot["phase"])

    async def note_async(snapshot, **_):
        await Group.objects.acreate(name=snapshot["text"])

    for receiver in (note, note_async):
        api.session_ended.connect(receiver)
    try:
        with fake_model(
            ["Adding. ", Call("add_group", {"name": "new"})], Call("count_groups"), "Done."
        ) as model:
            settings.UNBROKEN = {"TOOLS": [__name__]}
            session = api.start("Add one", user=user)
            run_sessions()
            assert (session.snapshot()["phase"], Group.objects.count()) == ("waiting", 0)
            session.decide(session.snapshot()["parts"][1]["toolCallId"], approved=True)
            run_sessions()
    finally:
        for receiver in (note, note_async):
            api.session_ended.disconnect(receiver)
    assert [part.get("output") for part in session.snapshot()["parts"]] == [None, "new", "1", None]
    assert set(Group.objects.values_list("name", flat=True)) == {"new", "completed", "Adding. Done."}
    assert model.prompts == ["Add one"] * 3
    assert not Worker.objects.exists()


def test_failures(user):
    with fake_model(["Half", Fail("Busy.", "busy")]):
        first, second = (api.start("hello", user=user).result() for _ in range(2))
    assert (first["text"], first["error"]) == ("Half", {"message": "Busy.", "code": "busy"})
    assert second["error"]["code"] == "no_reply_left"
    with pytest.raises(TypeError, match="must be a string"), fake_model({"text": "Hi"}):
        pass


def test_without_the_fake_the_real_model_runs_within_the_timeout(user):
    session = api.start("long", user=user)
    with pytest.raises(TimeoutError, match=r"within 0\.2 s"):
        run_sessions(0.2)
    session.cancel()
    run_sessions()
    assert session.snapshot()["phase"] == "cancelled"


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_view_that_waits_for_its_answer(db, client, kind):
    with fake_model("Here.") as model:
        assert (client.get(f"/{kind}").text, model.prompts) == ("Here.", [kind])


class AsyncTests(TestCase):
    async def test_from_an_async_test(self):
        with fake_model("Here."):
            session = await api.astart("hello", user=None)
            await arun_sessions()
        assert (await session.asnapshot())["text"] == "Here."
