"""Connections to PostgreSQL that have died unnoticed, and a server that has room for no more."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.client import Client
from tests.support.model_server import SILENCE
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

ROLE = "limited"
OURS = f"FROM pg_stat_activity WHERE usename = '{ROLE}'"


@pytest.fixture(scope="module")
def server(build_site, postgres, model):
    """It connects as a role of its own, whose connections can be counted and limited."""
    settings = {"ASSISTANTS": {"acting": "tests.resilience.neighbours.Acting"}, "LEASE_SECONDS": 4}
    site = build_site("postgres", **model.settings, **NO_LIMITS, **settings)
    postgres.execute(f"CREATE ROLE {ROLE} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
    url = site.database_url.replace("postgres@", f"{ROLE}@")
    yield site.serve(env={"DATABASE_URL": url})
    site.close()
    print(site.servers[0].output)


@contextlib.contextmanager
def held_up(server, browser, path, count):
    """So many requests have a connection each, and wait for a lock."""
    with ThreadPoolExecutor(count) as threads, psycopg.connect(server.site.database_url) as host:
        host.execute("LOCK django_session")
        for _ in range(count):
            threads.submit(browser.get, path)
        wait_for(lambda: server.site.sql(f"SELECT count(*) {OURS} AND wait_event = 'relation'") == [(count,)])
        yield


def is_announced(server):
    session = server.client().create("announce")
    return wait_for((server.site.folder / f"ended-{session}").exists)


def test_a_connection_that_died_while_it_was_idle_fails_nothing(server):
    with Client(server.url) as browser, held_up(server, browser.sign_in("admin"), "/admin/", 8):
        assert is_announced(server)
    server.site.sql(f"SELECT pg_terminate_backend(pid, 5000) {OURS}")
    idle = f"SELECT 1 {OURS} AND backend_start < now() - interval '0.6 s'"
    wait_for(lambda: server.site.sql(idle), what="the worker to have been back for a moment")
    with Client(server.url) as browser:
        assert browser.sign_in("admin").get("/admin/").status_code == 200
    assert is_announced(server)


@pytest.mark.slow
def test_the_heartbeat_the_writer_and_stop_go_on_when_no_connection_is_to_be_had(server, postgres, model):
    site, client, browser = server.site, server.client(), Client(server.url).sign_in("bob")
    session = client.create(f"generate {model.script(['word ', 0.05] * 1000 + [SILENCE])}")
    with contextlib.ExitStack() as stack:
        stack.callback(postgres.execute, f"ALTER ROLE {ROLE} CONNECTION LIMIT -1")
        stack.enter_context(held_up(server, browser, "/conversations", 2))
        postgres.execute(f"ALTER ROLE {ROLE} CONNECTION LIMIT 0")
        for progress in ("max(heartbeat_at) FROM sessions_app_worker", "count(*) FROM sessions_app_event"):
            before = site.sql(query := f"SELECT {progress}")
            wait_for(lambda before=before, query=query: site.sql(query) > before)
        assert client.get(f"/sessions/{session}").status_code == 503
        assert client.cancel(session).status_code == 202
        wait_for(lambda: site.sql("SELECT 1 FROM sessions_app_session WHERE phase = 'cancelled'"))
        assert client.get("/healthz").status_code == 200
    assert client.answer(session)["phase"] == "cancelled"
