"""What an assistant says about itself, and the world in which its code runs."""

import contextlib
import contextvars
import threading
from zoneinfo import ZoneInfo

import pytest
from asgiref.local import Local
from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.core import checks
from django.utils import timezone, translation

from sessions_app import api
from sessions_app.models import Conversation, JournalRecord, Session
from sessions_app.testing import Call, Fail, fake_model, run_sessions
from tests.runs.support import ask, decide, failure, parts

variable, shared, per_thread = contextvars.ContextVar("tenant", default=None), Local(), threading.local()


@contextlib.contextmanager
def tenant(name):
    Group.objects.exists()  # as a tenant's row would be read
    token, before = variable.set(name), getattr(per_thread, "name", None)
    shared.name = per_thread.name = name
    try:
        yield
    finally:
        variable.reset(token)
        shared.name, per_thread.name = None, before


def world():
    tenants = {variable.get(), getattr(shared, "name", None), getattr(per_thread, "name", None)}
    return f"{tenants} {translation.get_language()} {timezone.get_current_timezone_name()}"


@api.tool
def sync_look() -> str:
    return world()


@api.tool(approval=True)
async def async_look() -> str:
    return await sync_to_async(world)()


def test_each_hook_tool_and_step_runs_in_its_own_tenant_language_and_time_zone(install, user):
    seen = []

    class Desk(api.Assistant):
        def activate(self, run):
            return tenant(run.context["tenant"])

        def get_instructions(self, run):
            seen.append((run.prompt, world()))

        async def get_tools(self, run):
            seen.append((run.prompt, await sync_to_async(world)()))

        async def answer(self, run):
            for found in (run.step("look", world), run.call(sync_look), run.call(async_look)):
                seen.append((run.prompt, await found))

        async def finished(self, run, snapshot):
            seen.append((run.prompt, await sync_to_async(world)()))

    install(Desk)
    sessions = []
    for name, language, zone in [("acme", "zh-hans", "Asia/Shanghai"), ("globex", "en", "Europe/Oslo")]:
        with translation.override(language), timezone.override(ZoneInfo(zone)):
            prompt = f"{ {name} } {language} {zone}"
            sessions.append(api.start(prompt, user=user, context={"tenant": name}))
    run_sessions()
    for session in sessions:
        decide(session)
    assert [session.snapshot()["phase"] for session in sessions] == ["completed"] * 2
    assert len(seen) == 18
    assert [found for _, found in seen] == [expected for expected, _ in seen]


def test_a_tenant_that_only_the_test_has_set_does_not_reach_a_tool(install, user):
    class Forgetful(api.Assistant):
        tools = [sync_look]

    install(Forgetful)
    with tenant("acme"), fake_model(Call("sync_look"), "Done."):
        assert parts(ask(user), "tool")[0]["output"].startswith("{None}")


def test_instructions_are_computed_once_and_a_tenants_key_is_never_stored(install, user):
    computed = []

    class Desk(api.Assistant):
        models = ["quick", "careful"]
        tools = [async_look]

        def get_instructions(self, run):
            computed.append(1)
            return f"Help {run.user.first_name} with {run.subject.name} in {run.scope}."

        def get_model(self, run):
            return super().get_model(run).replace(api_key="sk-tenants-own")

    install(Desk)
    with fake_model([Call("async_look"), Call("sync_look")], "Done.", "Again.") as model:
        session = ask(user, subject=Group.objects.create(name="a printer"), scope="acme", model="careful")
        session.decide(parts(session, "tool")[0]["toolCallId"], approved=True)
        run_sessions()
        assert (model.instructions, computed) == (["Help Alice with a printer in acme."] * 2, [1])
        ask(user, conversation_id=session.conversation_id)
    assert {(entry.name, entry.api_key) for entry in model.models} == {("careful", "sk-tenants-own")}
    assert model.instructions[2] == "Help Alice with a printer in acme."
    assert "no such tool" in parts(session, "tool")[1]["output"]
    assert "sk-tenants" not in f"{list(Session.objects.values())}{list(JournalRecord.objects.values())}"


def test_a_caller_reaches_only_the_assistants_own_models(install, user):
    class Cheap(api.Assistant):
        models = ["quick"]

    install(Cheap)
    for options, code in [
        ({"model": "careful"}, "unknown_model"),
        ({"assistant": "other"}, "unknown_assistant"),
    ]:
        with pytest.raises(api.Refusal) as refusal:
            api.start("hello", user=user, **options)
        assert (refusal.value.status, refusal.value.code) == (400, code)
    assert not Conversation.objects.exists()


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
def test_finished_is_called_after_any_ending(install, user, ending):
    class Saving(api.Assistant):
        def finished(self, run, snapshot):
            Group.objects.create(name=f"{run.user} {snapshot['phase']}")

    install(Saving)
    with fake_model(Fail() if ending == "failed" else "Done."):
        session = api.start("hello", user=user)
        if ending == "cancelled":
            session.cancel()
        run_sessions()
    assert [group.name for group in Group.objects.all()] == [f"alice {ending}"]
    assert Session.objects.values_list("worker", "free").get() == (None, False)


def test_a_finished_that_raises_saves_nothing_and_harms_no_answer(install, user, caplog):
    class Faulty(api.Assistant):
        def finished(self, run, snapshot):
            Group.objects.create(name="half")
            raise KeyError("a secret")

    install(Faulty)
    with fake_model("Done."):
        assert ask(user).snapshot()["phase"] == "completed"
    assert not Group.objects.exists()
    assert "`finished` failed with KeyError" in caplog.text


@pytest.mark.parametrize("debug", [False, True])
def test_an_exceptions_message_is_logged_only_with_debug(install, user, caplog, settings, debug):
    async def faulty(run):
        raise OSError(run.prompt)

    install(faulty)
    settings.DEBUG = debug
    assert failure(ask(user, "a secret"))[0] == "internal"
    assert ("a secret" in caplog.text) == debug


def test_a_hook_can_refuse_with_its_own_words(install, user):
    class Thrifty(api.Assistant):
        def get_model(self, run):
            if api.usage(scope=run.scope).tokens:
                raise api.Refusal(429, "budget", "This month's budget is spent.")
            return super().get_model(run)

    install(Thrifty)
    with fake_model("One.", "Two."):
        first, second, other = [ask(user, scope=scope) for scope in ("acme", "acme", "globex")]
    assert failure(second) == ("budget", "This month's budget is spent.")
    assert [session.snapshot()["text"] for session in (first, other)] == ["One.", "Two."]
    assert api.usage(user=user).tokens == 2 * api.usage(scope="acme", since=timezone.localdate()).tokens


def test_deleting_a_subject_deletes_only_its_conversations(install, user):
    install(type("Desk", (api.Assistant,), {}))
    doomed, spared = Group.objects.create(name="doomed"), Group.objects.create(name="spared")
    with fake_model("One.", "Two."):
        about_doomed, about_spared = ask(user, subject=doomed), ask(user, subject=spared)
        Group.objects.filter(name="doomed").delete()
        with pytest.raises(api.Refusal, match="no such session"):
            about_doomed.snapshot()
    assert about_spared.snapshot()["text"] == "Two."


async def asynchronous(self, request, data):
    pass


@pytest.mark.parametrize(
    ("members", "hint"),
    [
        ({"get_instruction": lambda self, run: ""}, "`get_instructions`"),
        ({"model": "quick"}, "`models`"),
        ({"models": "quick"}, "docs/assistants.md"),
        ({"models": ["slow"]}, "careful, quick"),
        ({"tools": [world]}, "docs/tools.md"),
        ({"mcp_servers": ["crm"]}, "docs/tools.md"),
        ({"get_subject": asynchronous}, "def get_subject(self, request, data)"),
        ({"finished": lambda self, run: None}, "def finished(self, run, snapshot)"),
        ({"answer": lambda self, run: None}, "async def answer"),
        ({"output": threading.Thread}, "pydantic model"),
        ({"instructions": lambda self: ""}, "get_instructions"),
    ],
)
def test_a_wrong_hook_or_option_is_a_system_check_with_a_hint(install, members, hint):
    install(type("Desk", (api.Assistant,), members))
    [message] = [each for each in checks.run_checks(tags=["unbroken"]) if each.is_serious()]
    assert message.msg.startswith("The assistant desk: ")
    assert hint in message.hint


def test_a_hook_may_be_annotated_with_what_only_a_type_checker_imports(install):
    class Desk(api.Assistant):
        def get_instructions(self, run: Missing) -> Missing: ...  # noqa: F821

    install(Desk)
    assert not [each for each in checks.run_checks(tags=["unbroken"]) if each.is_serious()]


def test_a_wrong_path_is_a_system_check(settings):
    settings.UNBROKEN = {
        "ASSISTANTS": {"a": "nowhere.Desk", "b": "json.loads"},
        "AUTHENTICATE": "nowhere.user_of",
        "SCOPE": f"{__name__}.asynchronous",
        "SUBJECT_MODELS": ["desk.Ticket"],
    }
    found = [each.id for each in checks.run_checks(tags=["unbroken"]) if each.is_serious() and each.hint]
    assert found == ["unbroken.E009"] * 2 + ["unbroken.E010"] * 3
