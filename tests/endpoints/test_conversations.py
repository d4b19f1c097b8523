import pytest

from tests.support.callers import new_user, refusal
from tests.support.model_server import SILENCE, STOP
from tests.support.waiting import wait_for


@pytest.fixture
def server(shared_server, database):
    return shared_server(database)


@pytest.fixture
def client(server):
    return server.client(new_user(server.site))


def converse(client, prompt="hello"):
    return client.answer(client.create(prompt))["conversationId"]


def listed(client, **params):
    return [each["id"] for each in client.get("/conversations", params=params).json()["conversations"]]


def test_a_conversation_holds_its_sessions_in_order(client, hanging):
    first = client.answer(client.create("  How is\r\nthe weather?  "))
    second = hanging(client, conversationId=first["conversationId"])
    whole = client.get(f"/conversations/{first['conversationId']}").json()
    assert whole.pop("sessions") == [first, client.snapshot(second)]
    assert whole["title"] == "How is the weather?"
    assert client.get("/conversations").json() == {"conversations": [whole], "next": None}


def test_pages_repeat_and_skip_nothing_despite_ties_and_new_activity(server, client):
    sessions = [client.create("paged") for _ in range(33)]
    made = [client.answer(session)["conversationId"] for session in sessions]
    server.site.sql(
        "UPDATE sessions_app_conversation SET updated_at = '2020-01-01 00:00:00' WHERE title = 'paged'"
    )
    first = client.get("/conversations").json()
    seen = [each["id"] for each in first["conversations"]]
    client.answer(client.create(conversationId=seen[-1]))
    last = client.get("/conversations", params={"before": first["next"]}).json()
    assert (len(seen), last["next"]) == (30, None)
    assert sorted(seen + [each["id"] for each in last["conversations"]]) == sorted(made)
    assert listed(client)[0] == seen[-1]


def test_a_bad_page_or_search_is_explained(client):
    some_id = "0" * 32
    for before in ("x", "1", "1_x", f"{10**30}_{some_id}", f"-{10**18}_{some_id}"):
        assert "before" in client.get("/conversations", params={"before": before}).json()["error"]
    assert "500 characters" in client.get("/conversations", params={"q": "x" * 501}).json()["error"]
    assert listed(client, q="я " * 250) == []


def test_search_finds_titles_prompts_and_answers_in_any_script_and_case(client, model):
    asked = converse(client, "word " * 30 + "Погода в Москве, ÉTÉ, ΟΔΟΣ")
    answered = converse(client, model.script(["上海今天多云 100% a_b C:\\dir", STOP]))
    titled = converse(client)
    client.patch(f"/conversations/{titled}", json={"title": "Über Trip"})
    expected = {
        asked: ["погода", "МОСКВЕ", "été", "οδος", " москве\u3000 WORD "],
        answered: ["多云", "%", "_", "\\", "100%"],
        titled: ["über", "TRIP", "\ufefftrip hello\r\n"],
    }
    for conversation, queries in expected.items():
        for query in queries:
            assert listed(client, q=query) == [conversation], query
    for query in ("nowhere", "погода trip", "п.года", "' OR 1=1 --"):
        assert listed(client, q=query) == []
    assert listed(client, q=" ") == [titled, answered, asked]


def test_a_title_is_tidied_or_refused(client):
    path = f"/conversations/{converse(client)}"
    assert client.patch(path, json={"title": "\ufeff 上海\r\n <b>trip "}).json()["title"] == "上海 <b>trip"
    for body in ({}, {"title": " "}, {"title": None}, {"title": 1}, {"title": "x" * 201}):
        reply = client.patch(path, json=body)
        assert (refusal(reply)[0], "title" in reply.json()["error"]) == (400, True)
    assert client.get(path).json()["title"] == "上海 <b>trip"
    assert client.patch(path, json={"title": "🎉" * 200}).status_code == 200


@pytest.mark.parametrize("phase", ["completed", "streaming", "waiting"])
def test_delete_hides_then_cancels_and_purges_but_usage_survives(server, client, model, phase):
    kept = converse(client)
    prompt = model.script(["half", STOP if phase == "completed" else SILENCE])
    session = client.create("approve", model="demo") if phase == "waiting" else client.create(prompt)
    wait_for(lambda: (now := client.snapshot(session))["text"] and now["phase"] == phase)
    conversation = client.snapshot(session)["conversationId"]
    path = f"/conversations/{conversation}"
    with client.stream("GET", f"/sessions/{session}/stream") as reader:
        assert client.delete(path).status_code == 204
        assert listed(client) == [kept]
        for gone in (path, f"/sessions/{session}", f"/sessions/{session}/stream"):
            assert refusal(client.get(gone)) == (404, "not_found")
        assert client.delete(path).status_code == 404
        assert (
            client.post("/sessions", json={"prompt": "x", "conversationId": conversation}).status_code == 404
        )
        assert reader.read().startswith(b"id: 1\n")

    def rows(table, column, key):
        return server.site.sql(
            f"SELECT * FROM sessions_app_{table} WHERE {column} = '{key.replace('-', '')}'"
        )

    wait_for(lambda: not rows("conversation", "id", conversation))
    assert rows("session", "id", session) == rows("event", "session_id", session) == []
    assert rows("usagerecord", "output_tokens > 0 AND session_id", session)
    assert phase != "streaming" or model.requests[prompt][0].hung_up.wait(30)
