"""Django's test clients on our endpoints, inside a test's transaction."""

import contextvars
import json
import threading

import pytest
from django.contrib.auth.models import Group, User
from django.core.handlers.wsgi import WSGIHandler
from django.test import Client, RequestFactory, TestCase, override_settings
from django.utils import timezone, translation

from sessions_app import api
from sessions_app.testing import Call, fake_model, run_sessions
from sessions_app.tools import tool

local, variable = threading.local(), contextvars.ContextVar("variable", default=None)


def surroundings():
    language, zone = translation.get_language(), timezone.get_current_timezone_name()
    return [getattr(local, "tenant", None), variable.get(), language, zone]


@tool()
def look_around() -> list:
    """Say what is set."""
    return surroundings()


@tool(approval=True)
def add_group() -> str:
    """Add a group."""
    return Group.objects.create(name="new").name


class Desk(api.Assistant):
    tools = [look_around, add_group]
    mcp_servers = ["unreachable"]

    def get_instructions(self, run):
        return json.dumps(surroundings())


SETTINGS = {
    "ASSISTANTS": {"desk": f"{__name__}.Desk"},
    "MCP_SERVERS": {"unreachable": {"COMMAND": ["no-such-program"]}},
}


def events(body):
    return [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b'data: {"id"')]


@override_settings(UNBROKEN=SETTINGS)
class ClientTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.user = User.objects.create(username="alice")

    def setUp(self):
        self.client.force_login(self.user)
        self.async_client.force_login(self.user)

    def post(self, path, **body):
        return self.client.post(path, body, content_type="application/json")

    def test_a_stream_runs_its_session_and_ends_where_it_waits_for_a_person(self):
        with fake_model(Call("add_group"), "Done."):
            session = self.post("/sessions", prompt="Add one").json()["id"]
            stream = f"/sessions/{session}/stream"
            start, asked = events(b"".join(self.client.get(stream).streaming_content))
            assert (start["type"], asked["type"], Group.objects.count()) == ("start", "tool_approval", 0)
            self.post(f"/sessions/{session}/approvals/{asked['toolCallId']}", approved=True)
            self.assertContains(self.client.get(stream, {"after": asked["id"]}), '"type":"done"')
        assert Group.objects.get().name == "new"

    def test_a_response_that_waits_is_plain_json(self):
        with fake_model("Here."):
            assert self.post("/v1/responses", input="hi").json()["output"][0]["content"][0]["text"] == "Here."

    async def test_the_async_client(self):
        with fake_model("Here."):
            created = await self.async_client.post("/sessions", {"prompt": "hi"}, "application/json")
            reply = await self.async_client.get(f"/sessions/{created.json()['id']}/stream")
        read = events(b"".join([piece async for piece in reply.streaming_content]))
        assert [event["type"] for event in read] == ["start", "text_delta", "done"]
        page = f"/c/{created.json()['conversationId']}"
        self.assertContains(await self.async_client.get(page), "Here.")
        self.assertContains(await self.async_client.get(f"{page}/export.md"), "Here.")

    def test_csrf_is_checked_if_the_test_asks_for_it(self):
        (strict := Client(enforce_csrf_checks=True)).force_login(self.user)
        assert strict.post("/sessions", {"prompt": "hi"}, "application/json").json()["code"] == "csrf"

    def test_nothing_of_the_test_reaches_hooks_and_tools(self):
        def in_a_tenant():
            local.tenant = "acme"
            variable.set("acme")
            with translation.override("zh-hans"), timezone.override("Asia/Shanghai"):
                run_sessions()

        self.addCleanup(vars(local).clear)
        with fake_model(Call("look_around"), "Done.") as model:
            session = api.start("Look", user=self.user)
            contextvars.copy_context().run(in_a_tenant)
        clean = [None, None, "en", "UTC"]
        assert (
            json.loads(model.instructions[0]) == json.loads(session.snapshot()["parts"][0]["output"]) == clean
        )


@pytest.mark.django_db
def test_a_wsgi_server_is_told_why_the_endpoints_refuse_it():
    reply = WSGIHandler().get_response(RequestFactory().post("/sessions"))
    assert (reply.status_code, json.loads(reply.content)["code"]) == (500, "not_set_up")
