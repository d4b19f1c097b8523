"""A host's producers and receivers, and the manual's examples, on a real server."""

import contextlib
import signal
import subprocess

import pytest

from tests.support.client import fold, types
from tests.support.model_server import CALLS, DONE, SILENCE, STOP, call, chunk
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def server(build_host):
    site = build_host()
    site.sql("UPDATE auth_user SET email = username || '@example.com'")
    yield site.serve()
    site.close()
    print(site.servers[0].output)


def traces(site, session):
    names = site.sql(f"SELECT name FROM auth_group WHERE name LIKE '{session}%' ORDER BY name")
    return [name.removeprefix(f"{session} ") for (name,) in names]


def wait_for_text(client, session, ending):
    wait_for(lambda: client.snapshot(session)["text"].endswith(ending), 60)


def test_the_first_example_runs_in_a_shell_that_is_no_worker(server):
    run = server.site.manage("shell", "-v", "0", "-c", "import shop.ask")
    assert run.stdout == "Hello.\ncompleted\n"
    assert server.site.sql("SELECT count(*) FROM sessions_app_worker") == [(1,)]


def test_the_manuals_producer_and_receiver(server, alice):
    first = alice.create("one two three", model="echo")
    assert alice.answer(first)["parts"][0]["output"] == "3"
    assert alice.answer(alice.follow_up(first, model="echo"))["text"] == "That was message 2."
    mails = server.site.folder / "mail"
    wait_for(lambda: any("That was message 2." in path.read_text() for path in mails.glob("*")))


def test_a_strict_model_takes_over_a_producers_conversation(alice, model):
    first = alice.create("one two three", model="echo")
    alice.finish(first)
    assert (
        alice.answer(alice.follow_up(first, model.script(["Fine.", STOP, DONE]), model="scripted"))["text"]
        == "Fine."
    )


def test_a_pydantic_ai_agent(alice, model):
    usage = {
        **chunk(),
        "choices": [],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9},
    }
    prompt = model.script(
        ["Check", "ing. ", call("stock", {"wrong": 1}), CALLS, usage, DONE],
        [call("stock", {"item": "tea"}, "call_2"), CALLS, usage, DONE],
        ["Three", " left.", STOP, usage, DONE],
    )
    answer = alice.answer(session := alice.create(prompt, model="agent"))
    assert (answer["phase"], answer["text"]) == ("completed", "Checking. Three left.")
    assert [part.get("status") for part in answer["parts"]] == [None, "error", "ok", None]
    assert (answer["parts"][2]["input"], answer["parts"][2]["output"]) == ({"item": "tea"}, "3")
    assert answer["usage"] == {"inputTokens": 21, "outputTokens": 6}

    silent = model.script(["Well", SILENCE])
    wait_for_text(alice, second := alice.follow_up(session, silent, model="agent"), "Well")
    alice.cancel(second)
    assert types(alice.finish(second)) == ["start", "text_delta", "cancelled"]
    (request,) = model.requests[silent]
    assert request.hung_up.wait(30)
    asked, answered, asking = (message["content"] for message in request.body["messages"])
    assert (asked, answered.split(), asking) == (prompt, answer["text"].split(), silent)


def test_a_langgraph_graph(server, alice):
    events = alice.finish(first := alice.create("Any tea?", model="graph"))
    assert types(events) == ["start", "text_delta", "tool_start", "tool_result", "text_delta", "done"]
    assert fold(events)["text"] == "Checking. 3 left, after 3 messages."
    assert alice.answer(alice.follow_up(first, model="graph"))["text"].endswith("after 6 messages.")

    wait_for_text(alice, hanging := alice.create("hang", model="graph"), "Checking. ")
    alice.cancel(hanging)
    assert alice.answer(hanging)["phase"] == "cancelled"
    assert (server.site.folder / "graph-stopped").exists()


def test_stop_closes_the_generator_before_it_is_confirmed(server, alice):
    wait_for_text(alice, session := alice.create("gated", model="acting"), "Half")
    alice.cancel(session)
    assert alice.answer(session)["phase"] == "cancelled"
    assert (server.site.folder / f"closed-{session}").exists()


def test_a_generator_that_never_awaits_holds_up_nothing(alice):
    wait_for_text(alice, session := alice.create("tireless", model="acting"), "Here")
    assert alice.answer(alice.create("quick", model="acting"))["text"] == "Hello, alice."
    alice.cancel(session)
    assert alice.answer(session)["phase"] == "cancelled"


def test_a_generator_that_ignores_the_cancel_is_abandoned(server, alice):
    wait_for_text(alice, session := alice.create("deaf", model="acting"), "Here")
    alice.cancel(session)
    events = alice.finish(session)
    assert types(events) == ["start", "text_delta", "cancelled"]
    (server.site.folder / f"open-{session}").touch()
    wait_for((server.site.folder / f"closed-{session}").exists)
    assert alice.finish(session) == events


def test_receivers_use_the_orm_and_outlive_each_others_faults(server, alice):
    done = alice.create("quick with raising receivers", model="acting")
    stopped = alice.create("gated with receivers", model="acting")
    alice.cancel(stopped)
    wait_for(lambda: traces(server.site, done) == ["async completed", "sync completed"])
    wait_for(lambda: traces(server.site, stopped) == ["async cancelled", "sync cancelled"])
    wait_for(lambda: "a sync receiver's fault" in server.output and "an async receiver's" in server.output)


def test_slow_receivers_hold_up_no_answer_and_no_other_users_signal(server, alice):
    slow = [alice.create(f"quick with slow {kind} receivers", model="acting") for kind in ("sync", "async")]
    assert [alice.answer(session)["phase"] for session in slow] == ["completed"] * 2
    other = server.client("bob").create("quick with receivers", model="acting")
    wait_for(lambda: len(traces(server.site, other)) == 2)
    for session in slow:
        assert len(traces(server.site, session)) < 2
        (server.site.folder / session).touch()
        wait_for(lambda session=session: len(traces(server.site, session)) == 2)


@pytest.fixture(scope="module")
def on_postgres(build_host):
    """A server of its own, which the last test stops."""
    site = build_host("postgres", LEASE_SECONDS=3, DRAIN_SECONDS=60)
    yield site.serve()
    site.close()
    print(site.servers[0].output)


def test_after_a_crash_only_what_is_safe_runs_again(on_postgres):
    server, alice = on_postgres, on_postgres.client("alice")
    once, again = (alice.create("gated", model=name) for name in ("acting", "repeatable"))
    for session in (once, again):
        wait_for_text(alice, session, "Half")
    server.kill()
    (server.site.folder / f"open-{again}").touch()
    server.start()

    answer = alice.answer(once)
    assert (answer["error"]["code"], answer["text"]) == ("interrupted", "Looking. Half")
    answer = alice.answer(again)
    assert (answer["phase"], answer["recoveries"]) == ("completed", 1)
    assert [part.get("text") for part in answer["parts"]] == ["Looking. ", None, None, "Half and whole."]


def test_a_generators_queries_outlive_a_lost_connection(on_postgres):
    alice = on_postgres.client("alice")

    def greets():
        with contextlib.suppress(AssertionError):  # whoever meets the dead connection first is refused
            return alice.answer(alice.create("quick", model="acting"))["text"] == "Hello, alice."

    assert greets()
    others = "datname = current_database() AND pid != pg_backend_pid()"
    assert on_postgres.site.sql(
        f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE {others}"
    )
    wait_for(greets)


def test_a_hosts_own_test_passes_on_postgres(on_postgres):
    assert "Ran 1 test" in on_postgres.site.manage("test", "tests.embedding.shop.answer_tests").stderr


def test_a_drain_waits_for_receivers(on_postgres):
    server, alice = on_postgres, on_postgres.client("alice")
    alice.finish(session := alice.create("quick with slow sync receivers", model="acting"))
    server.signal(signal.SIGTERM)
    wait_for(lambda: alice.get("/healthz").status_code == 503)
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(0.5)
    (server.site.folder / session).touch()
    server.process.wait(60)
    assert traces(server.site, session) == ["async completed", "sync completed"]
