"""One session's trouble stays its own."""

from types import SimpleNamespace

import psycopg
import pytest

from sessions_app.models import Session
from sessions_app.protocol.journal import Claimed
from sessions_app.runtime.crashes import Crashes
from sessions_app.store.progress import Progress
from tests.support.client import Client
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

SETTINGS = {**NO_LIMITS, "ASSISTANTS": {"acting": "tests.resilience.neighbours.Acting"}}


@pytest.fixture(scope="module")
def acting(build_site):
    site = build_site(**SETTINGS, GUESTS="on")
    yield site.serve("--proxy-headers")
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


@pytest.mark.slow
def test_a_session_that_gets_further_between_its_crashes_takes_no_slow_one_with_it(make_site):
    server = make_site(**SETTINGS).serve()
    site = server.site
    creeping, slow = server.client().create("creep"), server.client("bob").create("dawdle")
    wait_for(lambda: site.sql("SELECT count(DISTINCT session_id) FROM sessions_app_journalrecord") == [(2,)])
    (site.folder / "poison").touch()

    def both_ended():
        if server.process.poll() is not None:
            server.start(wait=False)
        return not site.sql("SELECT 1 FROM sessions_app_session WHERE ended_at IS NULL")

    wait_for(both_ended, 120)
    assert server.wait().client("bob").answer(slow)["text"] == "DAWDLE"
    assert server.client().answer(creeping)["text"] == "CREEP"


def test_an_answer_that_gets_further_is_never_given_up():
    log = SimpleNamespace(progress=Progress(), session=Session(crashes=1001))
    for crashes in range(1, 1001):
        log.progress.journal.add(Claimed(crashes, length=crashes))
    assert not Crashes(log).exhausted


@pytest.mark.slow
def test_two_workers_together_keep_to_the_limit_on_background_work(make_site, database):
    site = make_site(database, **SETTINGS, MAX_BACKGROUND=3, MAX_ACTIVE_PER_WORKER=2)
    site.serve(wait=False), site.serve()
    start = "for n in range(9): api.start(f'wait {n}', user=None, background=True)"
    site.manage("shell", "-c", f"from sessions_app import api\n{start}")
    held = "SELECT prompt, worker_id FROM sessions_app_session WHERE phase = 'streaming'"
    let_go = set()

    def running():
        workers = dict(site.sql(held))
        assert len(workers) <= 3
        return len(workers) == 3 and not let_go & workers.keys() and workers

    for _ in range(6):
        now = wait_for(running)
        assert len(set(now.values())) == 2
        let_go.add(prompt := min(now))
        (site.folder / prompt.split()[1]).touch()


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


def test_a_guests_hung_tools_leave_threads_for_other_guests(acting):
    def hanging():
        return len(list(acting.site.folder.glob("hanging-*")))

    before = hanging()
    with Client(acting.url) as first, Client(acting.url) as neighbour, Client(acting.url) as other:
        other.headers["X-Forwarded-For"] = "192.0.2.1"
        for guest, share in ((first, 4), (neighbour, 6)):
            guest.create("hang"), guest.create("hang")
            wait_for(lambda share=share: hanging() >= before + share)
            assert is_answered(other)
            assert hanging() == before + share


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
