"""Sources, cards, files and progress: from tools, `emit`, producers and agents."""

import asyncio
import time
from decimal import Decimal

import pydantic_ai as ai
import pytest
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.utils.safestring import mark_safe

from sessions_app import api
from sessions_app.providers.base import Finish, ToolCall
from sessions_app.store import log
from sessions_app.testing import Call, fake_model, run_sessions
from tests.runs.support import ask, failure, parts, run_to_the_end
from tests.support.model_server import CALLS, DONE, STOP, call, chunk

RETURNS, SHIPPING = api.Source("Returns", "/help/1", "30 days"), api.Source("Shipping", "https://a.example/")
TOLD = (
    "Found.\n\nSources. Cite each that you use by its number, like [1]:\n"
    "[1] Returns (/help/1): 30 days\n[2] Shipping (https://a.example/)"
)


def found(template="order.html"):
    values = {"total": Decimal("1.50"), "note": mark_safe("<b>private</b>")}
    files = [ContentFile("a,b", "order.csv")]
    return api.ToolOutput("Found.", [RETURNS, SHIPPING, RETURNS], api.Card(template, values), files)


@api.tool(idempotent=True)
def find(context: api.ToolContext, template: str = "order.html"):
    context.progress("Looking")
    return found(template)


@api.tool
async def more():
    users = User.objects.values_list("username", flat=True)
    return api.ToolOutput({"n": 1}, [api.Source("New"), SHIPPING], api.Card("order.html", {"note": users}))


class Desk(api.Assistant):
    tools = [find, more]


@pytest.fixture(autouse=True)
def templates(settings):
    given = {"order.html": "<i>{{ total }}</i> {{ note }}", "broken.html": "{% url 'nowhere' %}"}
    loaders = [("django.template.loaders.locmem.Loader", given)]
    settings.TEMPLATES = [
        {"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": loaders}}
    ]


def titles(snapshot):
    return [(each["sourceId"], each["title"]) for each in snapshot["sources"]]


def names(snapshot):
    return [each["name"] for each in snapshot["outputFiles"]]


def progress_of(session):
    data = (entry.record.event for entry in log.entries(session.id) if entry.record.type == "data")
    return [each.value and each.value["text"] for each in data if each.name == "progress"]


def test_the_model_gets_text_and_numbered_sources_but_no_card(install, user):
    install(Desk)
    with fake_model(Call("find"), Call("more"), "Yes [1].", "Again.") as model:
        session = ask(user)
        ask(user, conversation_id=session.conversation_id)
    snapshot = session.snapshot()
    assert titles(snapshot) == [("1", "Returns"), ("2", "Shipping"), ("3", "New")]
    assert [(each["output"], each["sourceIds"]) for each in parts(session, "tool")] == [
        ("Found.", ["1", "2"]),
        ('{"n":1}', ["3", "2"]),
    ]
    assert [each["value"]["values"]["note"] for each in snapshot["data"]] == ["<b>private</b>", ["alice"]]
    assert progress_of(session) == ["Looking", None]
    for request in model.requests[1:3]:
        assert request.turns[0].steps[0].calls[0].output == TOLD
    assert "private" not in repr([request.turns for request in model.requests])


@pytest.mark.parametrize("more", [{}, {"agent": ai.Agent()}], ids=["loop", "agent"])
def test_a_later_turn_sees_no_number_that_it_could_reuse(install, user, more):
    install(type("Desk", (Desk,), more))
    with fake_model(Call("find"), "Yes [1, 2], `a[1]` [7].", Call("more"), "No [1].") as model:
        ask(user, conversation_id=ask(user).conversation_id)
    earlier, current = model.requests[-1].turns
    assert earlier.steps[1].text == "Yes (Returns; Shipping), `a[1]` [7]."
    assert (
        earlier.steps[0]
        .calls[0]
        .output.endswith("never by number:\n- Returns (/help/1): 30 days\n- Shipping (https://a.example/)")
    )
    assert "\n[1] New\n[2] Shipping" in current.steps[0].calls[0].output


WEB = ["https://b.example/", "https://c.example/", "https://d.example/"]


@pytest.mark.parametrize(
    ("script", "text", "listed"),
    [
        (
            [chunk({"content": letter}, citations=WEB) for letter in "So [1][2, 3], `a[1]` [9] ["],
            "So [3][4, 5], `a[1]` [9] [",
            ["/help/1", "https://a.example/", *WEB],
        ),
        (
            ["So [1] [3]", chunk(citations=WEB)],
            "So [1] [3]",
            ["", "https://a.example/", WEB[2], "/help/1", *WEB[:2]],
        ),
        (
            ["So [1]", chunk({"annotations": [{"url_citation": {"url": WEB[0]}}]})],
            "So [1]",
            ["/help/1", "https://a.example/", WEB[0]],
        ),
    ],
    ids=["list first", "list last", "no numbers"],
)
def test_a_servers_own_numbers_link_no_other_source(install, user, model, script, text, listed):
    install(Desk, MODELS={"web": {"BASE_URL": model.url}})
    snapshot = ask(user, model.script([call("find"), CALLS, DONE], [*script, STOP, DONE])).snapshot()
    assert (snapshot["text"], [each["url"] for each in snapshot["sources"]]) == (text, listed)


def test_a_card_is_escaped_and_for_readers_only_and_a_broken_one_is_text(install, user, client, caplog):
    install(Desk)
    calls = [Call("find", {"template": name}) for name in ("order.html", "broken.html", "missing.html")]
    with fake_model(calls, "Done."):
        session = ask(user)
    urls = [f"/sessions/{session.id}/cards/card:{each['toolCallId']}" for each in parts(session, "tool")]
    client.force_login(user)
    assert [client.get(url).json()["html"] for url in urls] == [
        "<i>1.50</i> &lt;b&gt;private&lt;/b&gt;",
        *["<p>Found.</p>"] * 2,
    ]
    assert all(name in caplog.text for name in ("broken.html", "missing.html"))
    assert client.get(f"/sessions/{session.id}/cards/order.html").status_code == 404
    client.force_login(User.objects.create(username="bob"))
    assert client.get(urls[0]).status_code == 404


def test_a_file_is_for_readers_only_and_one_that_fails_loses_no_result(install, user, client, tmp_path):
    @api.tool
    def export():
        files = [ContentFile("a,文", "a.csv"), ContentFile(b"x" * 2000, "big.bin"), tmp_path / "missing"]
        return api.ToolOutput("Exported.", files=files)

    install(type("Export", (api.Assistant,), {"tools": [export]}), MAX_FILE_BYTES=1000)
    with fake_model(Call("export"), "Done."):
        snapshot = ask(user).snapshot()
    [file], call = snapshot["outputFiles"], snapshot["parts"][0]
    assert (file["name"], file["mediaType"], file["toolCallId"]) == ("a.csv", "text/csv", call["toolCallId"])
    first, too_large, missing = call["output"].splitlines()
    assert (call["status"], first) == ("ok", "Exported.")
    assert "big.bin is larger" in too_large and "server's log" in missing
    client.force_login(user)
    assert client.get(f"/files/{file['fileId']}").getvalue().decode() == "a,文"
    client.force_login(User.objects.create(username="bob"))
    assert client.get(f"/files/{file['fileId']}").status_code == 404


def test_data_cannot_pose_as_a_card(install, user):
    async def posing(run):
        await run.emit(api.Data("card", "card:1", {"template": "order.html", "values": {}, "text": ""}))

    install(posing)
    assert (failure(session := ask(user))[0], session.snapshot()["data"]) == ("internal", [])


def test_too_much_is_left_out_and_the_result_stays(install, user, caplog):
    @api.tool
    def flood():
        sources = (api.Source(f"Page {number}") for number in range(600))
        return api.ToolOutput("Many.", sources, api.Card("order.html", {"note": "x" * 2**18}))

    install(type("Flood", (api.Assistant,), {"tools": [flood]}))
    with fake_model(Call("flood"), "Done."):
        snapshot = ask(user).snapshot()
    assert (snapshot["parts"][0]["output"], len(snapshot["sources"]), snapshot["data"]) == ("Many.", 500, [])
    assert caplog.text.count("left out") == 2


def test_progress_is_bounded_and_ends_with_its_call_however_that_ends(install, user):
    @api.tool
    def busy(context: api.ToolContext):
        for number in range(100_000):
            context.progress(f"Row {number} " + "x" * 1000)
        context.progress("Last")
        time.sleep(0.5)

    @api.tool(timeout=0.2)
    async def stuck(context: api.ToolContext):
        await context.progress("Waiting")
        await asyncio.Future()

    install(type("Busy", (api.Assistant,), {"tools": [busy, stuck]}))
    with fake_model(Call("busy"), Call("stuck"), "Done."):
        session = ask(user)
    shown = progress_of(session)
    assert (shown[-4:], session.snapshot()["data"]) == (["Last", None, "Waiting", None], [])
    assert len(shown) < 100
    assert len(shown[0]) == 200


def test_continue_keeps_sources_and_cards(install, user, client):
    @api.tool(approval=True)
    def pay(): ...

    install(type("Till", (api.Assistant,), {"tools": [find, pay]}))
    client.force_login(user)
    with fake_model(["Looking.", Call("find")], Call("pay"), "It is so [1].") as model:
        session = ask(user)
        session.cancel()
        run_sessions()
        body = {"continues": str(session.id)}
        again = client.post("/sessions", body, "application/json").json()["id"]
        run_sessions()
    snapshot = client.get(f"/sessions/{again}").json()
    [card] = snapshot["data"]
    assert names(snapshot) == ["order.csv"]
    assert (titles(snapshot), card["value"]["toolCallId"]) == (
        titles(session.snapshot()),
        snapshot["parts"][1]["toolCallId"],
    )
    assert model.requests[-1].turns[0].steps[0].calls[0].output == TOLD


def test_an_agents_tools_give_them_too(install, user):
    def look_up():
        api.progress("Looking")
        return found()

    install(type("Agent", (api.Assistant,), {"agent": ai.Agent(tools=[look_up]), "tools": [find]}))
    with fake_model(Call("look_up"), Call("find"), "Yes [1].") as model:
        session = ask(user)
    assert [step.calls[0].output for step in model.requests[-1].turns[0].steps] == [TOLD] * 2
    assert (len(session.snapshot()["data"]), progress_of(session)) == (2, ["Looking", None] * 2)


class Citing:
    def __init__(self, model):
        pass

    async def stream(self, request):
        if not any(step.calls for step in request.turns[-1].steps):
            yield ToolCall("find", "{}")
        else:
            yield api.TextDelta("So it is. ")
        yield Finish("stop", sources=[api.Source("Web", "https://web.example/")])

    async def close(self):
        pass


class Everything(api.Assistant):
    tools = [find]

    async def answer(self, run):
        async def within():
            await run.emit(api.Source("Within"))
            await run.emit(api.Card("order.html", {"total": 2}))
            await run.emit(ContentFile(b"\0", "within.bin"))
            await asyncio.sleep(0.02)

        await run.say(f"See [{await run.emit(api.Source('First'))}]. ")
        await run.emit(api.Card("order.html", {"total": 1}))
        await run.emit(ContentFile("Hi", "first.txt"))
        await run.step("within", within, idempotent=True)
        await run.generate()


async def producing(context):
    yield api.Source("First")
    yield api.TextDelta("See [1]. ")
    yield api.Card("order.html", {"total": 1})
    yield ContentFile("Hi", "first.txt")
    yield api.ToolStart("a", "find", {})
    yield api.Data("progress", "a", "Looking")
    yield api.ToolResult("a", "ok", api.ToolOutput("Found.", [RETURNS]))
    yield api.TextDelta("So it is. ")


@pytest.mark.parametrize(
    ("entry", "kind", "sources", "totals"),
    [
        ({"PROVIDER": f"{__name__}.Citing"}, Everything, "First Within Web Returns Shipping", [1, 2, "1.50"]),
        ({"PRODUCER": f"{__name__}.producing", "IDEMPOTENT": True}, Desk, "First Returns", [1]),
    ],
    ids=["run", "producer"],
)
@pytest.mark.thorough
def test_nothing_is_lost_or_doubled_wherever_the_worker_dies(
    install, user, crash, entry, kind, sources, totals
):
    install(kind, MODELS={"only": entry})
    fates = {}
    commits = crash(lambda session_id, number: fates.get((session_id, number)))
    run_to_the_end(sessions := [api.start("go", user=user)])
    assert progress_of(sessions[0]) == ["Looking", None]
    for number in range(1, commits[sessions[0].id] + 1):
        for when in ("before", "after"):
            sessions.append(api.start("go", user=user))
            fates[sessions[-1].id, number] = when
    run_to_the_end(sessions)
    for session in sessions:
        snapshot = session.snapshot()
        assert (snapshot["phase"], snapshot["text"]) == ("completed", "See [1]. So it is. ")
        assert titles(snapshot) == [(str(number), title) for number, title in enumerate(sources.split(), 1)]
        assert [each["value"]["values"]["total"] for each in snapshot["data"]] == totals
        assert names(snapshot) == ["first.txt", "within.bin", "order.csv"][: len(totals)]
