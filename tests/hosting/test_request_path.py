"""One way through the host's middleware, on threads that nobody can take from the others."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.resilience.support import connect, raw_request
from tests.support.callers import refusal
from tests.support.client import Client
from tests.support.model_server import DONE, SILENCE, STOP
from tests.support.services import PgBouncer, through
from tests.support.waiting import wait_for

from .people import member


def stored_context(server, session):
    [(stored,)] = server.site.sql(
        f"SELECT request FROM sessions_app_session WHERE id = '{session.replace('-', '')}'"
    )
    return json.loads(stored)["context"]


def test_hooks_see_what_sync_and_async_middleware_set(hosts):
    host = hosts("postgres")
    client = host.client(member(host))
    reply = client.post("/sessions", json={"prompt": "hi"}, headers={"X-Trace": "t1"})
    assert stored_context(host, reply.json()["id"]) == {"organisation": "acme", "trace": "t1", "data": {}}
    assert reply.headers["X-Loop"] == client.get("/own/").headers["X-Loop"]


def test_each_kind_of_request_has_its_lane_and_the_hosts_views_none(each_host):
    client, admin = each_host.client(member(each_host)), Client(each_host.url).sign_in("admin")
    client.finish(session := client.create())
    replies = {
        "unbroken-request": [
            client.get(f"/sessions/{session}"),
            client.get(f"/zh-hans/ai/sessions/{session}"),
        ],
        "unbroken-urgent": [client.cancel(session), client.get("/healthz")],
        "unbroken-page": [client.get("/conversations"), admin.get("/admin/sessions_app/session/")],
    }
    for lane, served in replies.items():
        assert [(each.is_success, each.headers["X-Thread"]) for each in served] == [(True, lane)] * 2
    for path in ("/own/", "/admin/auth/user/"):
        assert "unbroken" not in admin.get(path).headers["X-Thread"]


def test_both_request_signals_are_sent_on_the_views_thread_before_the_body(host, model):
    client = host.client(member(host))
    session = client.create(model.script(["a", SILENCE]))
    with client.stream("GET", f"/sessions/{session}/stream"):

        def each_thread_has_finished_what_it_started():
            *earlier, _ = client.get("/own/").text.split()
            return sorted(
                each.replace("started", "finished") for each in earlier if "started" in each
            ) == sorted(each for each in earlier if "finished" in each)

        wait_for(each_thread_has_finished_what_it_started)
    client.cancel(session)


def test_no_request_finds_an_earlier_ones_thread_locals(host):
    client = host.client(member(host))
    assert {client.get("/conversations").headers["X-Left-Behind"] for _ in range(10)} == {""}


def test_a_middleware_may_wrap_a_stream(host):
    client = host.client(member(host))
    assert "HELLO." in client.get(f"/sessions/{client.create()}/stream", headers={"X-Shout": "1"}).text


def test_a_create_inside_a_middlewares_transaction_starts_after_the_commit(each_host):
    client = each_host.client(member(each_host))
    reply = client.post("/sessions", json={"prompt": "hi"}, headers={"X-Atomic": "1"})
    answer = client.answer(reply.json()["id"])
    assert (answer["text"], answer["recoveries"]) == ("Hello.", 0)


def test_responses_that_wait_hold_no_thread_and_keep_a_proxy_awake(host, model):
    client, gate = host.client(member(host)), threading.Event()
    prompts = [model.script([gate, "Late.", STOP, DONE]) for _ in range(12)]
    with ThreadPoolExecutor(len(prompts)) as threads:
        waiting = [threads.submit(client.post, "/v1/responses", json={"input": each}) for each in prompts]
        wait_for(lambda: all(model.requests[each] for each in prompts))
        assert client.answer(client.create(model.script([0.7, "Mine.", STOP, DONE])))["text"] == "Mine."
        gate.set()
    for reply in (each.result() for each in waiting):
        assert reply.text.startswith("\n")
        assert reply.json()["output"][0]["content"][0]["text"] == "Late."


@pytest.mark.slow
def test_one_credential_takes_only_its_share_of_each_lane(host, model):
    greedy, bystander = host.client(member(host)), host.client(member(host))
    paths = ["/conversations", "/sessions/none", "/healthz"] * 10
    with ThreadPoolExecutor(len(paths)) as threads:
        held = [threads.submit(greedy.get, path, headers={"X-Hold": "1"}) for path in paths]
        try:
            wait_for(lambda: sum(each.done() for each in held) == len(paths) - 2 - 3 - 2)
            assert {refusal(each.result()) for each in held if each.done()} == {(503, "overloaded")}
            session = bystander.create(model.script(["a", SILENCE]))
            bystander.until(session, "text_delta")
            assert [bystander.get(path).status_code for path in ("/conversations", "/healthz")] == [200, 200]
            bystander.cancel(session)
            assert bystander.answer(session)["phase"] == "cancelled"
        finally:
            bystander.get("/own/?release")


def test_a_request_gives_up_on_a_locked_row_and_changes_nothing(hosts, model):
    host = hosts("postgres")
    client = host.client(member(host))
    locked, other = (client.create(model.script(["a", SILENCE])) for _ in range(2))
    with psycopg.connect(host.site.database_url) as hosts_transaction:
        hosts_transaction.execute(
            "SELECT 1 FROM sessions_app_session WHERE id = %s FOR NO KEY UPDATE", [locked]
        )
        with ThreadPoolExecutor(1) as thread:
            stopping = thread.submit(client.cancel, locked)
            client.cancel(other)
            assert client.answer(other)["phase"] == "cancelled"
        assert refusal(stopping.result()) == (503, "unavailable")
        assert "locked" in stopping.result().json()["error"]
    assert client.snapshot(locked)["phase"] == "streaming"
    assert client.cancel(locked).status_code == 202


def leave_a_search(server):
    with connect(server) as connection:
        connection.sendall(raw_request("/conversations?q=x", headers="X-Endless: search\r\n"))
        wait_for((server.site.folder / "began-search").exists)
    wait_for((server.site.folder / "stopped-search").exists)
    assert server.client(None).get("/healthz").status_code == 200


def test_the_query_of_a_client_that_left_is_stopped(each_host):
    leave_a_search(each_host)


@pytest.mark.slow
def test_a_query_is_stopped_behind_pgbouncer_also_when_it_takes_too_long(make_site, postgres, request):
    pooler, site = PgBouncer(postgres), make_site("postgres")
    request.addfinalizer(pooler.stop)
    env = {
        "DJANGO_SETTINGS_MODULE": "tests.hosting.settings",
        "DATABASE_URL": through(site.database_url, pooler.port),
    }
    leave_a_search(server := site.serve(env=env))
    assert server.client().get("/sessions/none", headers={"X-Endless": "late"}).status_code == 503
    wait_for((site.folder / "stopped-late").exists)


def test_a_create_behind_a_stopping_answer_has_started_when_its_reply_ends(each_host, model):
    client = each_host.client(member(each_host))
    client.until(first := client.create(model.script(["a", SILENCE])), "text_delta")
    conversation = client.snapshot(first)["conversationId"]
    client.cancel(first)
    second = client.create(conversationId=conversation)
    assert client.snapshot(first)["phase"] == "cancelled"
    assert client.snapshot(second)["phase"] != "queued"


@pytest.mark.parametrize("protocol", ["ai-sdk/chat", "ag-ui", "v1/responses"])
def test_other_protocols_pass_an_assistant_and_its_data(host, protocol):
    client = host.client(member(host))

    def send(**choice):
        user = {"id": "m1", "role": "user"}
        bodies = {
            "ai-sdk/chat": {
                "id": "c",
                "messages": [user | {"parts": [{"type": "text", "text": "hi"}]}],
                "ticket": 7,
            }
            | choice,
            "ag-ui": {
                "threadId": "t",
                "runId": "r",
                "messages": [user | {"content": "hi"}],
                "forwardedProps": {"ticket": 7, **choice},
            },
            "v1/responses": {"input": "hi", "metadata": {"ticket": 7}, **choice},
        }
        return client.post(f"/{protocol}", json=bodies[protocol])

    assert "no such assistant" in send(assistant="other").text
    assert "no such model" in send(model="demo").text
    assert "Hello." in send(assistant="helpdesk").text
    [conversation] = client.get("/conversations").json()["conversations"]
    [session] = client.get(f"/conversations/{conversation['id']}").json()["sessions"]
    assert stored_context(host, session["id"])["data"] == {"ticket": 7}
