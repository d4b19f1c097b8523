"""Titles from `TITLE_MODEL`."""

import threading

import pytest
from asgiref.sync import sync_to_async

from sessions_app import api
from sessions_app.models import Conversation, Session
from sessions_app.providers.base import Finish
from sessions_app.runtime.titles import title_in
from sessions_app.store import conversations, tallies
from tests.operations.staff import APP, signed_in
from tests.runs.support import ask
from tests.support.model_server import DONE, STOP

asked = []


class Answering:
    def __init__(self, model):
        pass

    async def stream(self, request):
        yield api.TextDelta("Twice a day.")
        yield api.Usage(100, 10)
        yield Finish("stop")

    async def close(self):
        pass


class Titling(Answering):
    async def stream(self, request):
        told = request.turns[0].prompt
        asked.append((told, request.model.api_key, await Session.objects.filter(ended_at=None).aexists()))
        if "refuse" in told:
            raise api.ModelError("No.")
        if "rename" in told:  # to the very words that it has
            conversation = await Conversation.objects.aget()
            await sync_to_async(conversations.rename)(conversation, conversation.title)
        yield api.ReasoningDelta("Hm.")
        while "ramble" in told:
            yield api.TextDelta("and on " * 100)
        yield api.TextDelta('"Tides"')
        yield api.Usage(20, 2)
        yield Finish("stop")


class Tenant(api.Assistant):
    def get_model(self, run):
        return super().get_model(run).replace(api_key=f"key of {run.user.username}")


@pytest.fixture(autouse=True)
def site(install):
    asked.clear()
    small = {"PROVIDER": f"{__name__}.Titling", "OUTPUT_PRICE": 1e6}
    install(
        Tenant, MODELS={"large": {"PROVIDER": f"{__name__}.Answering"}, "small": small}, TITLE_MODEL="small"
    )


def test_the_first_answer_gets_a_title_once_it_has_ended_and_its_usage_counts(user):
    session = ask(user, "When do tides come?")
    conversation = Conversation.objects.get()
    assert conversation.title == "Tides"
    assert conversation.updated_at > Session.objects.get().ended_at
    ask(user, conversation_id=session.conversation_id)
    assert asked == [("User: When do tides come?\n\nAssistant: Twice a day.", "key of alice", False)]

    assert api.usage(user=user) == (2, 220, 22, 242, 2.0)
    tallies.add()
    assert {key[1:]: value for key, value in tallies.totals().items() if key[0] == "small"} == {
        ("tokens", "input"): 20,
        ("tokens", "output"): 2,
        ("cost", ""): 2,
    }
    shown = signed_in("root", is_superuser=True).get(f"{APP}usagerecord/").context
    assert [shown["figures"][name] for name in ("Sessions", "Tokens", "Cost")] == ["2", "242", "2.00"]
    assert [count for _, count, _ in shown["endings"]] == ["2"]


@pytest.mark.parametrize(("prompt", "charged"), [("rename", True), ("refuse", False), ("ramble", True)])
def test_a_users_title_stays_and_so_do_the_first_words_if_the_model_fails(user, prompt, charged):
    assert ask(user, prompt).snapshot()["phase"] == "completed"
    assert (Conversation.objects.get().title, len(asked), api.usage().cost > 0) == (prompt, 1, charged)


@pytest.mark.parametrize(
    ("reply", "title"),
    [
        ('\r\n**Title:** "Tides and the Moon."\r\nIt is short.', "Tides and the Moon"),
        ("标题：《潮汐》", "潮汐"),
        ("Title:\n# **Tides**", "Tides"),
        ('"Hamlet" or "Lear"', '"Hamlet" or "Lear"'),
        ("C# \0", "C# \ufffd"),
        ('"', ""),
        ("x" * 500, "x" * 80),
    ],
)
def test_a_title_is_one_plain_line(db, reply, title):
    assert title_in(reply) == title


@pytest.mark.slow
def test_a_slow_title_delays_no_answer_and_reaches_the_feed(make_site, model, database):
    alice = make_site(database, **model.settings, TITLE_MODEL="scripted").serve().client()
    told, written = f"User: Tides on {database}?\n\nAssistant: Hello.", threading.Event()
    model.scripts[told], model.requests[told] = ([written, "Moon", STOP, DONE],), []
    with alice.stream("GET", "/chat/feed") as feed:
        lines = feed.iter_lines()
        session = alice.create(f"Tides on {database}?")
        conversation = alice.answer(session)["conversationId"]
        assert alice.answer(alice.follow_up(session))["phase"] == "completed"
        later = alice.snapshot(alice.create())["conversationId"]
        next(line for line in lines if later in line)  # so the feed has told of all that came before
        written.set()
        next(line for line in lines if conversation in line)
        assert alice.get(f"/conversations/{conversation}").json()["title"] == "Moon"
    assert [each["id"] for each in alice.get("/conversations?q=moon").json()["conversations"]] == [
        conversation
    ]
