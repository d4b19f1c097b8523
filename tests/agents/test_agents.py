"""An agent as an assistant, in the test's own process."""

import contextlib
import json
import threading

import pydantic
import pydantic_ai as ai
import pytest
from django.contrib.auth.models import Permission, User
from django.core import checks
from django.utils import translation
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, ExternalToolset

from sessions_app import api
from sessions_app.testing import Call, fake_model, run_sessions
from tests.runs.support import ask, decide, failure, parts, reply_to


class Scripted(FunctionModel):
    """Each reply is a text, a list of calls, or an exception."""

    def __init__(self, *replies):
        super().__init__(stream_function=self.play)
        self.replies, self.asked = list(replies), []

    async def play(self, messages, info):
        self.asked.append((messages, info))
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            yield reply
        else:
            yield {n: DeltaToolCall(name, json.dumps(given)) for n, (name, given) in enumerate(reply)}

    @property
    def told(self):
        return [part.content for part in self.asked[-1][0][-1].parts]


@pytest.fixture
def use(install):
    return lambda agent, **more: install(type("Shop", (api.Assistant,), {"agent": agent, **more}))


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(amount: int) -> str:
        refunds.append(amount)
        return "refunded"

    return refund


def cards(session):
    return [(part["status"], part["output"]) for part in parts(session, "tool")]


class Verdict(pydantic.BaseModel):
    urgent: bool


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (Verdict, [("final_result", {"urgent": True})]),
        (ai.PromptedOutput(Verdict), '```json\n{"urgent":true}\n```'),
    ],
)
def test_its_output_is_ours(use, user, kind, reply):
    use(ai.Agent(Scripted(reply), output_type=kind))
    snapshot = ask(user).snapshot()
    assert (snapshot["output"], snapshot["text"]) == ({"urgent": True}, '{"urgent": true}')


def test_the_assistants_type_is_enforced(use, user):
    use(ai.Agent(Scripted(*[[("final_result", {"urgent": "very"})]] * 3)), output=Verdict)
    assert failure(ask(user))[0] == "bad_output"


def test_text_that_an_output_function_made_is_said(use, user):
    def shout(words: str) -> str:
        return words.upper()

    use(ai.Agent(Scripted([("final_result", {"words": "tea"})]), output_type=shout))
    assert ask(user).snapshot()["text"] == "TEA"


def test_an_approved_call_runs_without_waiting_for_the_others(use, user, refund, refunds):
    model = Scripted([("refund", {"amount": "1"}), ("refund", {"amount": 2})], "Done.")
    use(ai.Agent(model, tools=[ai.Tool(refund, requires_approval=True)]))
    session = ask(user)
    assert ([part["input"] for part in parts(session, "tool")], refunds) == (
        [{"amount": 1}, {"amount": 2}],
        [],
    )
    decide(session)
    assert (session.snapshot()["phase"], refunds) == ("waiting", [2])
    session.decide(parts(session, "tool")[0]["toolCallId"], approved=False, reason="Too late.")
    run_sessions()
    assert (session.snapshot()["text"], refunds, len(model.asked)) == ("Done.", [2], 2)
    assert model.told == ["The user denied this call. Too late.", "refunded"]


def test_a_tool_may_ask_for_another_persons_approval(use, user, refunds):
    def refund(ctx: ai.RunContext, amount: int) -> str:
        if amount > 100 and not ctx.tool_call_approved:
            raise ai.ApprovalRequired(metadata={"approver": "auth.change_user"})
        refunds.append(amount)
        return "refunded"

    use(ai.Agent(Scripted([("refund", {"amount": 101})], "Done."), tools=[refund]))
    session = ask(user)
    assert parts(session, "tool")[-1]["approver"] == "auth.change_user"
    manager = User.objects.create(username="manager")
    manager.user_permissions.add(Permission.objects.get(codename="change_user"))
    [approval] = api.approvals(manager)
    approval.decide(approved=True)
    run_sessions()
    assert (cards(session)[-1], refunds) == (("ok", "refunded"), [101])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tools: tools.approval_required().prefixed("shop").renamed({"refund": "shop_refund"}),
        lambda tools: DynamicToolset(lambda ctx: tools.approval_required(), id="outer"),
        lambda tools: DynamicToolset(lambda ctx: tools, id="outer").approval_required(),
    ],
)
def test_a_toolsets_approval_is_never_skipped(use, user, refund, refunds, wrap):
    toolset = wrap(ai.FunctionToolset([refund], id="inner"))
    use(ai.Agent(Scripted([("refund", {"amount": 1})], "Done."), toolsets=[toolset]))
    session = ask(user)
    assert (session.snapshot()["phase"], refunds) == ("waiting", [])
    decide(session)
    assert (session.snapshot()["text"], refunds) == ("Done.", [1])


def test_a_call_that_cannot_be_stored_is_not_approved_either(use, user, refunds):
    async def refund():
        refunds.append(1)

    model = Scripted([("refund", {})], "Done.")
    use(ai.Agent(model, tools=[ai.Tool(refund, requires_approval=True, durable=False)]))
    ask(user)
    assert (refunds, "cannot be stored" in model.told[0]) == ([], True)


def test_nor_is_one_that_a_wrapper_would_run_by_itself(use, user, refund, refunds):
    own = ai.FunctionToolset([ai.Tool(refund, requires_approval=True)])

    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return ai.CombinedToolset([toolset, own])

    model = Scripted([("refund", {"amount": 1})], "Done.")
    use(ai.Agent(model, capabilities=[Adding()]))
    ask(user)
    assert (refunds, "cannot be stored" in model.told[0]) == ([], True)


def test_what_tools_return_and_raise(use, user):
    async def names(wanted: list[str]):
        return User.objects.filter(username__in=wanted).values_list("username", flat=True)

    def photo():
        return ["Here.", ai.BinaryContent(b"\xff\xd8", media_type="image/jpeg")]

    def fail(how: str):
        raise {"retry": ai.ModelRetry("Say why."), "later": ai.CallDeferred(), "bug": OSError("sk-123")}[how]

    calls = [
        ("names", {"wanted": '["alice"]'}),
        ("photo", {}),
        *(("fail", {"how": how}) for how in ("retry", "bug", "later")),
    ]
    model = Scripted(calls, "Done.")
    use(ai.Agent(model, tools=[names, photo, fail]))
    session = ask(user)
    assert (session.snapshot()["text"], model.told[0]) == ("Done.", ["alice"])
    assert sorted(cards(session)) == [
        ("error", "Not run: nothing here can give this call its result later."),
        ("error", "Say why."),
        ("error", "The tool failed with OSError. The details are in the server's log."),
        ("ok", '["Here.","[A file (image/jpeg), which cannot be shown here.]"]'),
        ("ok", '["alice"]'),
    ]


def test_tools_and_hooks_run_under_activate_in_the_requests_language(use, user):
    local = threading.local()

    @contextlib.contextmanager
    def activate(self, run):
        before, local.tenant = getattr(local, "tenant", None), run.context["tenant"]
        yield
        local.tenant = before

    def where() -> str:
        return f"{local.tenant} {translation.get_language()} {User.objects.count()}"

    model = Scripted([("where", {})], "Done.")
    use(ai.Agent(model, tools=[where], instructions=where), activate=activate, instructions="Be brief.")
    with translation.override("de"):
        session = ask(user, context={"tenant": "acme"})
    assert cards(session) == [("ok", "acme de 1")]
    assert sorted(model.asked[0][1].instructions.split("\n\n")) == ["Be brief.", "acme de 1"]


def test_no_tool_starts_for_a_user_who_is_no_longer_active(use, user, refund, refunds):
    def leave():
        User.objects.update(is_active=False)

    use(ai.Agent(Scripted([("leave", {})], [("refund", {"amount": 1})]), tools=[leave, refund]))
    assert (failure(ask(user))[0], refunds) == ("user_inactive", [])


def test_a_request_that_failed_is_not_repeated_after_a_wait(use, user, refund):
    first = Scripted(*[ai.ModelHTTPError(404, "first")] * 2)
    second = Scripted([("refund", {"amount": 1})], "Done.")
    tools = [ai.Tool(refund, requires_approval=True)]
    use(ai.Agent(first, tools=tools, capabilities=[ModelFallback(second)]))
    decide(session := ask(user))
    assert (session.snapshot()["text"], len(second.asked)) == ("Done.", 2)
    assert len(first.asked) <= 2


def test_it_runs_between_other_operations_with_our_tools_and_a_fake_model(use, user):
    @api.tool(approval=True)
    def stock(context: api.ToolContext, items: list[str]) -> str:
        return f"{items} for {context.user}"

    async def answer(self, run):
        await run.say(f"{await run.generate()} {await run.ask('More?')}")

    use(ai.Agent(TestModel(), system_prompt="Sell tea."), tools=[stock], answer=answer)
    with fake_model(Call("stock", {"items": "tea"}), "Some.") as model:
        decide(session := ask(user))
        reply_to(session, "No.")
    assert (session.snapshot()["text"], cards(session)) == ("Some.Some. No.", [("ok", "['tea'] for alice")])
    assert (model.instructions, model.tools) == (["Sell tea."] * 2, [["stock"]] * 2)


def test_a_tool_of_ours_that_has_gone_does_not_end_the_replay(use, user, refund):
    offered = [api.tool(name="stock")(lambda: "3")]
    model = Scripted([("stock", {})], [("refund", {"amount": 1})], "Done.")
    use(ai.Agent(model, tools=[ai.Tool(refund, requires_approval=True)]), tools=offered)
    session = ask(user)
    offered.clear()
    decide(session)
    assert (session.snapshot()["text"], cards(session)) == ("Done.", [("ok", "3"), ("ok", "refunded")])


def test_it_is_told_of_the_calls_that_answer_made_before_it(use, user):
    async def answer(self, run):
        await run.call(api.tool(name="stock")(lambda: "3"))
        await run.generate()

    use(ai.Agent(model := Scripted("Three.")), answer=answer)
    assert ask(user).snapshot()["text"] == "Three."
    sent = [part for message in model.asked[0][0] for part in message.parts]
    assert [part.content for part in sent if isinstance(part, ai.ToolReturnPart)] == ["3"]


def test_a_chat_that_outgrows_the_agents_model_goes_on(use, user):
    async def play(messages, info):
        if len(messages) > 5:
            raise ai.ModelHTTPError(400, "small", {"error": {"code": "context_length_exceeded"}})
        yield messages[0].parts[0].content

    use(ai.Agent(FunctionModel(stream_function=play), system_prompt="Sell tea."))
    session = ask(user, "word " * 400)
    for number in range(5):
        session = ask(user, f"{number} " * 1000, conversation_id=session.conversation_id)
        assert session.snapshot()["text"] == "Sell tea."
    assert session.snapshot()["omittedTurns"]


def test_a_guest_gets_only_the_tools_that_are_for_guests(install, client, db, refund):
    model, stock = Scripted("Hello."), ai.Tool(lambda: 3, name="stock", metadata={"guests": True})
    install(type("Shop", (api.Assistant,), {"agent": ai.Agent(model, tools=[refund, stock])}), GUESTS=True)
    assert client.post("/sessions", {"prompt": "hi"}, "application/json").status_code == 201
    run_sessions()
    assert [tool.name for tool in model.asked[0][1].function_tools] == ["stock"]


def test_its_own_listeners_still_hear_the_reply(use, user):
    heard, agent = [], ai.Agent(Scripted("Hello."))

    @agent.on_event
    async def listen(ctx, event):
        if isinstance(event, ai.PartEndEvent):
            heard.append(event.part.content)

    use(agent)
    assert (ask(user).snapshot()["text"], heard) == ("Hello.", ["Hello."])


def test_its_rounds_are_limited(install, user, refund):
    agent = ai.Agent(Scripted(*[[("refund", {"amount": 1})]] * 9), tools=[refund])
    install(type("Shop", (api.Assistant,), {"agent": agent}), MAX_TOOL_ROUNDS=2)
    assert failure(ask(user))[0] == "tool_rounds"


def test_pydantic_ai_prints_no_banner_and_so_asks_for_no_releases(use, user):
    use(ai.Agent(TestModel()))
    assert (ask(user).snapshot()["phase"], ai.BANNER_ENABLED) == ("completed", False)


class Homemade(AbstractToolset):
    id = "homemade"
    get_tools = call_tool = None


@pytest.mark.parametrize(
    ("agent", "hint"),
    [
        ("shop.agent", "Set it to the instance"),
        (ai.Agent, "Set it to the instance"),
        (ai.Agent(toolsets=[ai.FunctionToolset()]), 'id="shop"'),
        (ai.Agent(toolsets=[Homemade()]), "DynamicToolset"),
        (ai.Agent(toolsets=[ExternalToolset([], id="client")]), "run.ask"),
    ],
)
def test_a_wrong_agent_is_a_check_with_a_hint(use, user, agent, hint):
    use(agent)
    [found] = [each for each in checks.run_checks() if each.id == "unbroken.E009"]
    assert hint in found.hint
    assert failure(ask(user))[0] == "model_setup"
