"""A dead worker is noticed without waiting for its lease, and a live one is never taken for dead."""

import contextlib
import signal
import time
from pathlib import Path

import pytest

from tests.page.proxy import Proxy
from tests.resilience.support import (
    COMMANDS,
    QUICK,
    Reader,
    crashes,
    freeze,
    health,
    holder,
    on_host,
    workers,
)
from tests.support.model_server import SILENCE
from tests.support.services import PgBouncer, Postgres, through
from tests.support.site import Site
from tests.support.waiting import missing, wait_for

ENDLESS_LEASE = {"LEASE_SECONDS": 600}
LONGER_THAN_NOTICING_TAKES = 3


def begin_answer(model, server):
    session = server.client().create(model.script(["half", SILENCE]))
    server.client().until(session, "text_delta")
    return session


def lifelines(site, count):
    query = "SELECT count(*) FROM sessions_app_worker WHERE has_lifeline"
    wait_for(lambda: site.sql(query) == [(count,)], what="the lifelines")
    time.sleep(1.5)  # until each has seen the other's, which nothing shows


def assert_taken_over(session, by):
    wait_for(lambda: holder(by.site, session) == by.process.pid, what="the takeover")
    assert workers(by.site) == {by.process.pid}


def assert_left_alone(session, server):
    time.sleep(LONGER_THAN_NOTICING_TAKES)
    assert (holder(server.site, session), crashes(server.site)) == (server.process.pid, 0)


def test_a_death_is_noticed_by_a_neighbour_and_by_a_restart(make_site, model, database, tmp_path):
    site = make_site(database, env={"TMPDIR": str(tmp_path)}, **model.settings, **ENDLESS_LEASE)
    second, first = site.serve(wait=False), site.serve()
    session = begin_answer(model, first)
    first.kill()
    assert_taken_over(session, second)
    assert_taken_over(session, second.restart())
    second.signal(signal.SIGINT)
    second.process.wait(30)
    assert [*tmp_path.glob(".unbroken-*"), *site.folder.glob(".unbroken-*")] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["daphne", "uvicorn"])
def test_a_death_is_noticed_under_other_servers(make_site, model, database, name):
    server = make_site(database, **model.settings, **ENDLESS_LEASE).serve(command=COMMANDS[name])
    session = begin_answer(model, server)
    assert_taken_over(session, server.restart())


@pytest.mark.slow
def test_another_host_tells_a_freeze_from_a_death(make_site, model):
    site = make_site("postgres", **model.settings, **ENDLESS_LEASE)
    second, first = site.serve(**on_host(site, "b"), wait=False), site.serve(**on_host(site, "a"))
    session = begin_answer(model, first)
    lifelines(site, 2)
    freeze(first)
    assert_left_alone(session, first)
    first.kill()
    assert_taken_over(session, second)

    lifelines(site, 1)
    second.kill()
    for file in Path(second.env["TMPDIR"]).iterdir():  # as a restarted container, which keeps only its name
        file.unlink()
    assert_taken_over(session, second.start())


@pytest.mark.slow
def test_no_loss_of_connections_is_taken_for_a_death(model, tmp_path):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(contextlib.closing(Postgres(fsync="off")))
        site = Site(tmp_path, postgres.url(), **model.settings, **ENDLESS_LEASE).seed()
        stack.callback(site.close)
        site.serve(**on_host(site, "b"), wait=False)
        first = site.serve(**on_host(site, "a", PGAPPNAME="first"))
        session = begin_answer(model, first)

        lifelines(site, 2)
        site.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'first'")
        assert_left_alone(session, first)

        lifelines(site, 2)
        freeze(first)  # so that it is far slower to come back than its neighbour
        postgres.stop(crash=True)
        postgres.start()
        assert_left_alone(session, first)


@pytest.mark.slow
@pytest.mark.parametrize("between", ["PgBouncer", "a proxy"])
def test_losing_its_own_way_to_the_database_is_no_death(make_site, postgres, model, request, between):
    site = make_site("postgres", **model.settings, **ENDLESS_LEASE)
    if between == "PgBouncer":
        pooler = PgBouncer(postgres)
        port, cut = pooler.port, pooler.stop
    else:
        proxy = Proxy(postgres)
        port, cut = proxy.server_address[1], proxy.close
    request.addfinalizer(cut)
    site.serve(**on_host(site, "b"), wait=False)
    first = site.serve(**on_host(site, "a", DATABASE_URL=through(site.database_url, port)))
    session = begin_answer(model, first)
    lifelines(site, 1)
    cut()
    assert_left_alone(session, first)


@pytest.mark.slow
def test_a_step_of_the_clock_harms_no_live_worker_and_shields_no_silent_one(make_site, model, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or missing("libfaketime")
    offset = tmp_path / "offset"
    offset.write_text("+0")
    clock = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    site = make_site(**model.settings, **QUICK)
    second, first = site.serve(env=clock, wait=False), site.serve(env=clock)
    wait_for(lambda: health(second) == 200, 90)
    reader = Reader(begin_answer(model, first), first).sees("half")
    offset.write_text("+10m")
    assert_left_alone(reader.session, first)
    ahead = "SELECT count(*) FROM sessions_app_worker WHERE heartbeat_at > datetime('now', '+9 minutes')"
    assert (site.sql(ahead), reader.connections, len(reader.events)) == ([(2,)], 1, 2)
    freeze(first)
    offset.write_text("-10m")
    wait_for(lambda: holder(site, reader.session) == second.process.pid, what="the takeover")
