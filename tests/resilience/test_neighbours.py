"""One session's trouble stays its own."""

import psycopg
import pytest

from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

SETTINGS = {**NO_LIMITS, "ASSISTANTS": {"acting": "tests.resilience.neighbours.Acting"}}


@pytest.fixture(scope="module")
def acting(build_site):
    site = build_site(**SETTINGS)
    yield site.serve()
    site.close()
    print(site.servers[0].output)


def is_answered(client):
    return client.answer(client.create("hello"))["text"] == "HELLO"


@pytest.mark.slow
def test_a_session_that_keeps_killing_its_worker_is_the_only_one_given_up(make_site):
    server = make_site(**SETTINGS).serve()
    site, client = server.site, server.client()
    poison = client.create("poison")
    # These make no progress either, as if their model were slow.
    neighbours = [server.client("bob").create("wait open") for _ in range(3)]
    wait_for(lambda: site.sql("SELECT count(*) FROM sessions_app_journalrecord") >= [(4,)])
    (site.folder / "poison").touch()

    def given_up():
        if server.process.poll() is not None:
            server.start(wait=False)
        [(crashes, ended)] = site.sql(
            "SELECT crashes, ended_at FROM sessions_app_session WHERE prompt = 'poison'"
        )
        if crashes >= 2 and site.sql("SELECT 1 FROM sessions_app_session WHERE worker_id IS NOT NULL"):
            (site.folder / "open").touch()  # a neighbour may have its trial first
        return ended

    wait_for(given_up, 120)
    server.wait()
    assert client.answer(poison)["error"]["code"] == "recovery_exhausted"
    assert [server.client("bob").answer(each)["text"] for each in neighbours] == ["WAIT OPEN"] * 3


@pytest.mark.parametrize("lock", ["FOR NO KEY UPDATE", "FOR UPDATE"])
def test_a_locked_row_delays_only_its_own_session(on_postgres, lock):
    site, alice, bob = on_postgres.site, on_postgres.client(), on_postgres.client("bob")
    gate = lock.replace(" ", "-")
    session = alice.create(f"wait {gate}")
    with psycopg.connect(site.database_url) as host:
        host.execute(f"SELECT 1 FROM sessions_app_session WHERE id = '{session}' {lock}")
        (site.folder / gate).touch()
        assert all(is_answered(bob) for _ in range(5))
        assert alice.snapshot(session)["phase"] == "streaming"
    assert alice.answer(session)["text"] == f"WAIT {gate}"


@pytest.fixture(scope="module")
def on_postgres(build_site):
    site = build_site("postgres", **SETTINGS)
    yield site.serve()
    site.close()
    print(site.servers[0].output)


def test_hung_tools_take_only_a_share_and_their_threads_are_replaced(acting):
    alice, bob = acting.client(), acting.client("bob")
    sessions = [alice.create("hang") for _ in range(3)]
    wait_for(lambda: len(list(acting.site.folder.glob("hanging-*"))) == 8)
    assert is_answered(bob)
    for session in sessions:
        alice.cancel(session)
    calls = [part for session in sessions for part in alice.answer(session)["parts"]]
    assert sum("unknown" in call["output"] for call in calls) == 8
    assert sum(call["output"].startswith("Not run") for call in calls) == 40
    assert is_answered(alice)
    assert acting.output.count("its thread is abandoned") == 8


def test_each_answers_queries_have_a_thread_of_their_own(acting):
    client = acting.client("bob")
    sessions = [client.create("meet") for _ in range(6)]
    assert [client.answer(session)["text"] for session in sessions] == ["MEET"] * 6


def test_finished_holds_up_nobody_before_it_writes_and_commits_once_across_a_crash(make_site, database):
    server = make_site(database, **SETTINGS).serve()
    site, session = server.site, server.client().create("save")
    wait_for((site.folder / f"reading-{session}").exists)
    assert is_answered(server.client("bob"))
    (site.folder / "write").touch()
    wait_for((site.folder / f"written-{session}").exists)
    server.kill()
    (site.folder / "commit").touch()
    server.start()
    wait_for(lambda: not site.sql("SELECT 1 FROM sessions_app_session WHERE worker_id IS NOT NULL OR free"))
    assert site.sql("SELECT name FROM auth_group") == [(f"{session} {server.process.pid}",)]
