"""`step`, `call`, `ask`, `say`, `emit` and `generate`. A wait runs the code again, as a crash does."""

import asyncio
import datetime
from decimal import Decimal
from typing import Literal

import pydantic
import pytest
from django.contrib.auth.models import User

from sessions_app import api
from sessions_app.models import Session
from sessions_app.testing import Call, fake_model, run_sessions
from tests.runs.support import ask, decide, failure, parts, reply_to, types

refunds = []


@api.tool(approval=lambda context, amount, **_: amount > 100)
def refund(amount: int) -> dict:
    refunds.append(amount)
    return {"refunded": amount}


@pytest.fixture(autouse=True)
def no_refunds():
    refunds.clear()


def test_a_run_waits_without_a_worker_and_repeats_nothing(install, user):
    found = []

    def find(prompt):
        found.append(prompt)
        return {"total": 250, "price": Decimal("1.50"), "secret": "off the wire"}

    async def returns(run):
        order = await run.step("find", find, run.prompt)
        await run.say("Found it. ")
        reason = await run.ask("Why is it coming back?", str)
        receipt = await run.call(refund, amount=order["total"])
        await run.say(f"Refunded {receipt['refunded']} at {order['price']}: {reason}. ")
        await run.generate()

    install(returns)
    with fake_model("Anything else?") as model:
        session = ask(user, "order 7")
        assert Session.objects.values_list("phase", "worker").get() == ("waiting", None)
        reply_to(session, "too small")
        assert (session.snapshot()["phase"], refunds) == ("waiting", [])
        decide(session)

    snapshot = session.snapshot()
    assert snapshot["text"] == "Found it. Refunded 250 at 1.50: too small. Anything else?"
    assert (snapshot["phase"], found, refunds) == ("completed", ["order 7"], [250])
    assert [part["decidedBy"] for part in snapshot["parts"] if part["type"] != "text"] == ["alice", "alice"]
    assert "off the wire" not in "".join(record.json for record in session.follow())
    [turn] = model.requests[0].turns
    assert [call.output for step in turn.steps for call in step.calls] == ['"too small"', '{"refunded":250}']
    assert "Refunded 250" in turn.prompt
    assert turn.prompt.endswith("order 7")


def test_a_denied_call_does_not_pass_for_done(install, user):
    async def returns(run):
        await run.call(refund, amount=500)
        await run.say("Refunded.")

    install(returns)
    decide(session := ask(user), approved=False, reason="Too much.")
    assert failure(session) == ("denied", "refund: The user denied this call. Too much.")
    assert (session.snapshot()["text"], refunds) == ("", [])


def test_a_steps_exception_is_caught_alike_on_every_worker(install, user):
    tries = []

    def look_up():
        tries.append(1)
        return User.objects.get(username="nobody")

    async def careful(run):
        try:
            await run.step("look up", look_up)
        except User.DoesNotExist as error:
            await run.ask("Go on?", bool)
            await run.say(str(error))

    install(careful)
    reply_to(session := ask(user), True)
    assert (session.snapshot()["text"], tries) == ("User matching query does not exist.", [1])


def test_concurrent_branches_get_their_own_results_again(install, user):
    async def slowly(value, seconds):
        await asyncio.sleep(seconds)
        return value

    async def branches(run):
        async def branch(value, seconds):
            first = await run.step("first", slowly, value, seconds)
            return await run.step("second", str.upper, first)

        results = await asyncio.gather(branch("a", 0.1), branch("b", 0))
        answers = await asyncio.gather(run.ask("One?", int), run.ask("Two?", int))
        await run.say(f"{results} {answers}")

    install(branches)
    one, two = parts(session := ask(user), "input")
    session.answer(two["requestId"], 2)
    run_sessions()
    session.answer(one["requestId"], 1)
    run_sessions()
    assert session.snapshot()["text"] == "['A', 'B'] [1, 2]"


@pytest.mark.parametrize("change", ["renamed", "inserted", "removed", "other arguments", "other question"])
def test_changed_code_ends_in_an_error_and_runs_nothing(install, user, change):
    ran, now = [], None

    async def returns(run):
        if now == "inserted":
            await run.step("new", ran.append, "new")
        await run.step("lookup" if now == "renamed" else "find", ran.append, "find")
        await run.call(refund, amount=6 if now == "other arguments" else 5)
        if now != "removed":
            await run.ask("Delete it?" if now == "other question" else "Keep it?", bool)
            await run.step("last", ran.append, "last")

    install(returns)
    session, now = ask(user), change
    reply_to(session, True)
    code, message = failure(session)
    assert (code, ran, refunds) == ("run_changed", ["find"], [5])
    assert "code has changed" in message


class Return(pydantic.BaseModel):
    day: datetime.date
    kind: Literal["broken", "late"]

    @pydantic.field_validator("day")
    @classmethod
    def on_a_weekday(cls, day):
        assert day.weekday() < 5, "We are closed then."
        return day


def test_an_answer_must_fit_its_question(install, user):
    async def form(run):
        await run.say(repr(await run.ask("Details?", Return)))

    install(form)
    session = ask(user)
    for wrong in [
        None,
        "x",
        {"day": "2027-01-04"},
        {"day": "soon", "kind": "late"},
        {"day": "2027-01-04", "kind": 1},
    ]:
        with pytest.raises(api.Refusal) as refusal:
            reply_to(session, wrong)
        assert (refusal.value.status, refusal.value.code) == (400, "bad_value")
    reply_to(session, {"day": "2027-01-02", "kind": "late"})
    assert "We are closed then." in parts(session, "input")[1]["question"]
    reply_to(session, {"day": "2027-01-04", "kind": "late"})
    assert session.snapshot()["text"] == "Return(day=datetime.date(2027, 1, 4), kind='late')"


def test_stop_says_who_stopped_and_that_nobody_decided(install, user):
    async def both(run):
        try:
            await asyncio.gather(run.call(refund, amount=500), run.ask("Sure?", bool))
        finally:
            await run.say("Never said: the run is paused or stopped, not over.")

    install(both)
    session = ask(user)
    session.cancel()
    run_sessions()
    snapshot = session.snapshot()
    assert (snapshot["phase"], snapshot["stoppedBy"], snapshot["text"]) == ("cancelled", "alice", "")
    assert parts(session, "tool")[0]["undecided"]
    assert parts(session, "input")[0]["status"] == "unanswered"


def test_an_approval_that_stop_overtook_is_not_called_undecided(install, user):
    async def returns(run):
        await run.call(refund, amount=500)

    install(returns)
    [call] = parts(session := ask(user), "tool")
    session.decide(call["toolCallId"], approved=True)
    session.cancel()
    run_sessions()
    [call] = parts(session, "tool")
    assert (call["decidedBy"], call["output"][:7], refunds) == ("alice", "Not run", [])


@pytest.mark.parametrize("gated", ["step", "call"])
@pytest.mark.parametrize("why", ["cancelled", "user_inactive"])
def test_nothing_starts_after_a_stop_or_for_an_inactive_user(install, user, gated, why):
    def unheard_of(session_id):
        """As another worker or process would: no hint reaches this one."""
        if why == "cancelled":
            Session.objects.filter(id=session_id).update(phase="cancelling")
        else:
            User.objects.update(is_active=False)

    async def returns(run):
        await run.step("change", unheard_of, run.session_id)
        await (run.step("refund", refund, 5) if gated == "step" else run.call(refund, amount=5))

    install(returns)
    snapshot = ask(user).snapshot()
    assert (snapshot["error"]["code"] if snapshot["error"] else snapshot["phase"], refunds) == (why, [])


def test_a_step_may_speak_but_not_hold_other_operations(install, user):
    async def nested(run):
        await run.say("One. ")
        await run.step("speak", run.say, "Two. ")
        await run.emit(api.Data("progress", "p", {"done": 2}))
        await run.ask("Go on?", bool)
        with pytest.raises(RuntimeError, match="cannot contain"):
            await run.step("outer", run.ask, "Inside?")
        with pytest.raises(TypeError, match="model instance"):
            await run.step("instance", User.objects.get)
        with pytest.raises(TypeError, match="not this Done"):
            await run.emit(api.Done("stop"))

    install(nested)
    reply_to(session := ask(user), True)
    snapshot = session.snapshot()
    assert (snapshot["phase"], snapshot["text"]) == ("completed", "One. Two. ")
    assert types(session).count("data") == 1


def test_a_timeout_of_the_runs_own_happens_again_in_a_replay(install, user):
    async def impatient(run):
        try:
            await asyncio.wait_for(run.step("slow", asyncio.sleep, 60), 0.2)
        except TimeoutError:
            await run.say(await run.ask("Then what?"))

    install(impatient)
    reply_to(session := ask(user), "This.")
    assert session.snapshot()["text"] == "This."


def test_an_answer_never_stores_much_more_than_its_limit(install, user):
    @api.tool
    async def dump() -> str:
        return "x" * 40_000

    class Dumping(api.Assistant):
        tools = [dump]

    install(Dumping, MAX_ANSWER_BYTES=100_000)
    with fake_model([Call("dump")] * 50):
        session = ask(user)
    assert failure(session)[0] == "answer_too_long"
    assert sum(len(record.data) for record in session.follow()) < 130_000


class Triage(pydantic.BaseModel):
    urgency: int = pydantic.Field(le=3)


class Classify(api.Assistant):
    output = Triage


def test_the_model_is_told_its_mistakes_and_only_the_fitting_output_is_shown(install, user):
    install(Classify)
    with fake_model("Urgent!", '{"urgency": 9}', 'Sure:\n```json\n{"urgency": 3}\n```') as model:
        snapshot = ask(user).snapshot()
    assert (snapshot["output"], snapshot["text"]) == ({"urgency": 3}, '{"urgency": 3}')
    assert '"urgency"' in model.instructions[0]
    assert "less than or equal to 3" in model.prompts[2]


def test_a_third_misfit_is_bad_output(install, user):
    install(Classify)
    with fake_model("a", "b", "c", '{"urgency": 1}') as model:
        session = ask(user)
    assert (failure(session)[0], len(model.requests), session.snapshot()["output"]) == ("bad_output", 3, None)


def test_generate_takes_other_instructions_tools_and_output(install, user):
    class Router(api.Assistant):
        instructions = "Be kind."
        tools = [refund]

        async def answer(self, run):
            topic = await run.generate("Name the topic.", tools=[], output=Literal["billing", "other"])
            await run.say(f"[{topic}] ")
            await run.ask("Go on?", bool)
            assert await run.generate() == "Done."

    install(Router)
    with fake_model("billing", Call("refund", {"amount": 5}), "Done.") as model:
        reply_to(session := ask(user), True)
    assert (session.snapshot()["phase"], session.snapshot()["text"]) == ("completed", "[billing] Done.")
    assert model.tools == [[], ["refund"], ["refund"]]
    assert (model.instructions[0][:15], model.instructions[1]) == ("Name the topic.", "Be kind.")
