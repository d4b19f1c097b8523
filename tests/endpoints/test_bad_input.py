"""Bad input gets a 4xx that names its cause, and nothing is stored."""

import json
import uuid
from urllib.parse import quote_from_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.callers import ask_raw, new_user, refusal
from tests.support.client import Client

ID = str(uuid.UUID(int=1))
AWKWARD = st.text(st.sampled_from('\0\ud83c\udf89\ufeff\r\n\t "\\%_<a上🎉'), max_size=6)


@pytest.fixture(scope="module")
def refused(shared_server):
    """A user whose every request is refused, so that nothing of theirs may be stored."""
    client = shared_server().client(new_user(shared_server().site))
    yield client
    assert client.get("/conversations").json()["conversations"] == []


@pytest.mark.parametrize("prompt", [None, "", " \r\n\t", "\u3000", "\ufeff", 1, True, ["hi"], {"a": 1}])
def test_a_prompt_is_required(refused, prompt):
    reply = refused.post("/sessions", json={"prompt": prompt})
    assert (reply.status_code, reply.json()["error"]) == (400, "prompt is required")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "prompt is required"),
        (b"{}", 400, "prompt is required"),
        (b"[]", 400, "object"),
        (b"null", 400, "object"),
        (b"prompt=hi", 400, "not JSON"),
        (b'{"prompt": "hi"', 400, "not JSON"),
        (b'{"prompt": "a\0b"}', 400, "not JSON"),
        ('{"prompt": "上海"}'.encode("gbk") + b"\xff", 400, "UTF-8"),
        pytest.param(b"[" * 100_000, 400, "nested too deeply", id="deep"),
        pytest.param(b'{"prompt": ' + b"1" * 5000 + b"}", 400, "digits", id="long number"),
        ({"model": "nope"}, 400, "Choose from: scripted, demo"),
        ({"model": "\ud83c\0"}, 400, "no such model"),
        ({"model": 1}, 400, "model"),
        ({"conversationId": 1}, 400, "conversationId"),
        ({"conversation_id": ID}, 400, "spelt conversationId"),
        ({"conversationId": "\0"}, 404, "no such conversation"),
        ({"conversationId": ID}, 404, "no such conversation"),
        ({"parentId": []}, 400, "parentId"),
        ({"parentId": ID}, 400, "needs the conversationId"),
    ],
)
def test_a_bad_body_is_explained(refused, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps({"prompt": "hi", **body})
    reply = refused.post("/sessions", content=content)
    assert refusal(reply)[0] == status
    assert cause in reply.json()["error"]


def test_a_bad_decision_is_explained(alice):
    session = alice.create()
    for body in ({}, {"approved": "false"}, {"approved": 0}, {"approved": None}):
        reply = alice.post(f"/sessions/{session}/approvals/c1", json=body)
        assert (refusal(reply)[0], "approved" in reply.text) == (400, True)
    for reason in (1, "x" * 2001):
        reply = alice.decide(session, "c1", reason=reason)
        assert (refusal(reply)[0], "reason" in reply.text) == (400, True)


@pytest.mark.parametrize(
    "path",
    [
        *("/sessions/", "/sessions//stream", f"/sessions/{ID}/", f"/sessions/{ID}/stream/"),
        *(f"/sessions/{ID}/nope", f"/sessions/{ID}/approvals", "/conversations/", "/conversations/a/b"),
        *("/sessions/%00", "/sessions/%ed%a0%80/stream", "/sessions/%0a/%ff", "/conversations/%"),
        *("/sessions/..%2f..", pytest.param("/sessions/" + "9" * 5000, id="long")),
    ],
)
def test_an_odd_path_is_a_404_in_json(server, path):
    for method in ("GET", "DELETE"):
        assert refusal(ask_raw(server, f"{method} {path}".encode()))[0] in (404, 405)
    assert refusal(ask_raw(server, f"GET {path}".encode())) == (404, "not_found")
    assert refusal(server.client(None).get(path))[0] in (401, 404)


def test_a_wrong_method_is_told_the_right_ones(refused):
    reply = refused.put(f"/sessions/{ID}")
    assert (*refusal(reply), reply.headers["Allow"]) == (405, "method_not_allowed", "GET, DELETE, OPTIONS")


def test_what_django_cannot_parse_is_refused_in_json(server, alice):
    assert refusal(alice.get("/conversations?" + "a&" * 2000)) == (400, "bad_request")
    signed_in = Client(server.url).sign_in("alice")
    for kind in ("multipart/form-data", "application/x-www-form-urlencoded; charset=gbk"):
        assert refusal(signed_in.post("/sessions", content=b"x", headers={"Content-Type": kind}))[0] == 400


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_read_as_an_editor_saves_it(alice, encoding):
    body = '{\r\n "prompt": "上海"\r\n}\r\n'.encode(encoding)
    reply = alice.post(
        "/sessions", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert alice.snapshot(reply.json()["id"])["prompt"] == "上海"


def test_a_prompt_may_fill_the_whole_body(server):
    client = Client(server.url).sign_in(new_user(server.site))
    prompt = "x" * (4 * 2**20 - len('{"prompt":""}'))
    assert client.snapshot(client.create(prompt))["prompt"] == prompt


def test_nul_and_half_surrogates_are_stored_alike_on_each_database(alice_on_each_database):
    alice = alice_on_each_database

    @settings(max_examples=20)
    @given(AWKWARD)
    def check(text):
        reply = alice.post("/sessions", content=json.dumps({"prompt": f"x{text}y", text: text}))
        stored = json.loads(json.dumps(text))  # joins the halves that are pairs
        stored = "".join("\ufffd" if each in "\0\ud83c\udf89" else each for each in stored)
        assert alice.snapshot(reply.json()["id"])["prompt"] == f"x{stored}y"
        path = f"/conversations/{reply.json()['conversationId']}"
        assert alice.patch(path, content=json.dumps({"title": f"x{text}y"})).status_code == 200
        query = quote_from_bytes(text.encode(errors="surrogatepass"))
        assert alice.get(f"/conversations?q={query}").status_code == 200
        assert refusal(alice.get(f"/conversations?before=1_{query}")) == (400, "bad_request")

    check()


@pytest.mark.parametrize("odd", [b"\0", b"\xed\xa0\x80", b"\xff", b"a\r\n b", b"a; charset*=nope''%41"])
def test_odd_bytes_in_a_header_or_the_target_are_never_a_fault(shared_server, database, odd):
    server = shared_server(database)
    names = [b"Idempotency-Key", b"Authorization", b"Origin", b"Cookie", b"Content-Type", b"Host"]
    requests = [(b"POST /sessions", name + b": " + odd) for name in names]
    requests += [(b"OPTIONS /sessions", b"Access-Control-Request-Headers: " + odd)]
    requests += [(b"GET /sessions/" + odd,), (b"GET /conversations?q=" + odd,)]
    replies = {request: ask_raw(server, *request, body=b'{"prompt": "hi"}') for request in requests}
    assert [request for request, reply in replies.items() if reply.is_server_error] == []


def test_a_body_of_very_many_values_is_refused_but_a_prompt_of_many_commas_is_not(refused, alice):
    for values in ([[]] * 200_000, ["é"] * 300_000):
        assert refusal(refused.post("/sessions", json={"prompt": "hi", "x": values})) == (413, "too_large")
    prompt = '[{"a\\", 1}],\n' * 100_000
    assert alice.snapshot(alice.create(prompt))["prompt"] == prompt
