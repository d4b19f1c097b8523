"""Files from real apps; and sources, cards and files for them."""

import base64

import openai
import pytest

from tests.dialects.clients import openai_of
from tests.dialects.scripts import calls, says
from tests.support.model_server import call
from tests.support.site import NO_LIMITS

NOTES = f"data:text/plain;base64,{base64.b64encode('Köln 好'.encode()).decode()}"


@pytest.fixture(scope="module")
def server(build_site, model):
    site = build_site(**model.settings, **NO_LIMITS, ASSISTANTS={"open": "tests.dialects.assistants.Open"})
    yield site.serve()
    site.close()


@pytest.fixture
def client(server):
    return openai_of(server)


@pytest.fixture
def looks_up(model):
    return model.script(calls(call("look_up")), says("Within 30 days [1, 2]. `x[1]`"))


def test_use_chat_sends_files_and_has_them_after_a_reload(page, model, alice):
    uploaded = alice.post("/files", files={"file": ("b.csv", b"x,y")}).json()["id"]
    files = [
        {"type": "file", "mediaType": "text/plain", "filename": "a.txt", "url": NOTES},
        {"type": "file", "mediaType": "text/csv", "url": f"/files/{uploaded}"},
    ]
    page.send(prompt := model.script(says("A")), files=files).settled()
    page = page.reload().settled().call("regenerate").settled()
    *attached, _ = page.messages[0]["parts"]
    assert [(part["filename"], alice.get(part["url"]).text) for part in attached] == [
        ("a.txt", "Köln 好"),
        ("b.csv", "x,y"),
    ]
    told = [str(each.body) for each in model.requests[prompt]]
    assert ["Köln 好" in each and "x,y" in each for each in told] == [True, True]


def test_ag_ui_sends_files_and_has_them_after_a_reload(agent, alice):
    uploaded = alice.post("/files", files={"file": ("b.csv", b"x,y")}).json()["id"]
    inline = {"type": "data", "value": NOTES.partition(",")[2], "mimeType": "text/plain"}
    sources = [inline, {"type": "file", "value": uploaded}]
    documents = [{"type": "document", "source": source} for source in sources]
    agent.send([{"type": "text", "text": "Read"}, *documents], runId="run").settled()
    answer = agent.messages[-1]["id"]
    assert (
        agent.keep(agent.messages[:1]).call("runAgent", {"runId": "run"}).settled().messages[-1]["id"]
        == answer
    )
    agent = agent.reload().call("connectAgent").settled()
    assert agent.keep(agent.messages[:1]).call("runAgent").settled().error is None
    assert [each["name"] for each in alice.snapshot(agent.messages[-1]["id"][:36])["files"]] == [
        "file.txt",
        "b.csv",
    ]


def test_responses_take_files(client, server, alice):
    uploaded = client.files.create(file=("b.csv", b"x,y"), purpose="user_data")
    wrapped = base64.urlsafe_b64encode(b"???>>" * 30).decode().rstrip("=").replace("Pz8_", "\r\nPz8_")
    parts = [{"file_id": uploaded.id}, {"file_data": NOTES, "filename": "a.txt"}, {"file_data": wrapped}]
    given = [{"role": "user", "content": [{"type": "input_file", **part} for part in parts]}]
    files = alice.snapshot(client.responses.create(input=given).id[5:])["files"]
    assert [client.files.content(each["id"]).text for each in files] == ["x,y", "Köln 好", "???>>" * 30]
    with pytest.raises(openai.NotFoundError, match="no such file"):
        openai_of(server, "bob").responses.create(input=given)


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("{model}/a.png", "address_not_fetched"),
        ("data:;base64,%%", "damaged_file"),
        ("data:,%00%01%02", "unsupported_file"),
    ],
)
def test_a_file_that_cannot_be_taken_is_refused_with_the_cause(client, model, url, code):
    part = {"type": "input_image", "image_url": url.format(model=model.url)}
    with pytest.raises(openai.APIStatusError) as refused:
        client.responses.create(input=[{"role": "user", "content": [part]}])
    assert refused.value.code == code


def assert_can_be_fetched(alice, card, file_url):
    assert (card["values"], alice.get(card["url"]).json()["html"]) == (
        {"total": 2},
        "<p>Found &lt;it&gt;.</p>",
    )
    assert alice.get(file_url).text == "a,b"


def test_use_chat_shows_sources_cards_and_files(page, server, looks_up, alice):
    for shown in (page.ask(looks_up), page.reload().settled()):
        parts = {part["type"]: part for part in shown.parts}
        assert (parts["source-url"]["url"], parts["source-document"]["sourceId"]) == (
            f"{server.url}/help/returns",
            "2",
        )
        assert not parts.get("data-progress", {}).get("data")
        assert_can_be_fetched(alice, parts["data-card"]["data"], parts["file"]["url"])


def test_ag_ui_keeps_sources_cards_and_files_through_later_runs(agent, model, looks_up, alice):
    agent.ask(looks_up).ask(model.script(calls(call("refund", {"order": 1})), says("Done.")))
    for shown in (agent.call("decide", True).settled(), agent.reload().call("connectAgent").settled()):
        items = [
            (each["activityType"], each["content"]) for each in shown.messages if each["role"] == "activity"
        ]
        assert [content["title"] for kind, content in items if kind == "source"] == ["Returns", "A letter"]
        assert not dict(items).get("progress")
        assert_can_be_fetched(alice, dict(items)["card"], dict(items)["file"]["url"])


def test_responses_annotate_citations_and_files(client, looks_up):
    with client.responses.stream(model="scripted", input=looks_up) as stream:
        final = stream.get_final_response()
    citation, file = final.output[-1].content[0].annotations
    assert (final.output_text[citation.start_index : citation.end_index], citation.title) == (
        "[1, 2]",
        "Returns",
    )
    assert client.files.content(file.file_id).text == "a,b"
    assert [len(final.unbroken[name]) for name in ("sources", "data", "files")] == [2, 1, 1]
