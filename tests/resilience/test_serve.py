"""The `serve` command and its workers."""

import os
import signal
import socket
import threading
import uuid

import psutil
import pytest

from tests.resilience.support import QUICK, Reader, alive, crashes, health, holder, workers
from tests.support.client import fold, types
from tests.support.model_server import SILENCE, STOP
from tests.support.site import Site
from tests.support.waiting import wait_for


def serve_two(site):
    server = site.serve("--workers", "2")
    wait_for(lambda: len(workers(site)) == 2, 90)
    return server


def test_a_dead_worker_is_replaced_and_its_answer_does_not_wait_for_the_lease(make_site, model):
    site = make_site(**model.settings, LEASE_SECONDS=600)
    server = serve_two(site)
    reader = Reader(server.client().create(model.script(["lost", SILENCE], ["whole", STOP])), server)
    os.kill(victim := holder(site, reader.sees("lost").session), signal.SIGKILL)
    assert fold(reader.finish(server))["text"] == "whole"
    wait_for(lambda: len(workers(site) - {victim}) == 2, 90)
    assert victim not in workers(site)
    assert server.output.count("Serving on") == 1


@pytest.mark.slow
def test_a_hung_worker_is_replaced(make_site):
    site = make_site(**QUICK | {"LEASE_SECONDS": 1.5})
    serve_two(site)
    os.kill(victim := min(workers(site)), signal.SIGSTOP)
    wait_for(lambda: not alive(victim))
    wait_for(lambda: len(workers(site) - {victim}) == 2, 90)


def test_sigterm_to_the_whole_group_drains_and_a_second_one_hands_over(make_site, model):
    site, gate = make_site(**model.settings, DRAIN_SECONDS=600), threading.Event()
    server = serve_two(site)
    short = Reader(server.client().create(model.script(["a", gate, "b", STOP])), server).sees("a")
    endless = Reader(server.client().create(model.script(["a", SILENCE])), server).sees("a")
    pids = workers(site)
    os.killpg(server.process.pid, signal.SIGTERM)
    wait_for(lambda: site.sql("SELECT count(*) FROM sessions_app_worker WHERE NOT draining") == [(0,)])
    wait_for(lambda: health(server) == 503)
    gate.set()
    short.join(30)
    assert (types(short.events), short.text) == (["start", "text_delta", "done"], "ab")
    assert holder(site, endless.session)
    server.signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    assert not any(map(alive, pids))
    assert (workers(site), crashes(site)) == (set(), 0)
    assert "Traceback" not in server.output


@pytest.mark.slow
def test_workers_do_not_outlive_a_killed_supervisor(make_site, model):
    site = make_site(**model.settings)
    server = serve_two(site)
    Reader(server.client().create(model.script(["a", SILENCE])), server).sees("a")
    children = psutil.Process(server.process.pid).children()
    server.signal(signal.SIGKILL)
    wait_for(lambda: not any(alive(child.pid) for child in children))
    assert (workers(site), crashes(site)) == (set(), 0)


@pytest.mark.slow
def test_servers_that_start_together_migrate_once(request, tmp_path, database):
    url = ""
    if database == "postgres":
        postgres, name = request.getfixturevalue("postgres"), f"new_{uuid.uuid4().hex}"
        postgres.execute(f"CREATE DATABASE {name}")
        url = postgres.url(name)
    site = Site(tmp_path, url)
    request.addfinalizer(site.close)
    servers = [site.serve(wait=False) for _ in range(3)]
    wait_for(lambda: all(each.process.poll() is not None or health(each) == 200 for each in servers), 120)
    assert workers(site) == {each.process.pid for each in servers}, [each.output for each in servers]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", "0"], "--workers must be at least 1"),
        (["--port", "70000"], "Cannot listen on 127.0.0.1:70000"),
        (["--port", "{taken}"], "Address already in use"),
    ],
)
def test_bad_arguments_get_a_message(make_site, arguments, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        filled = [each.format(taken=taken.getsockname()[1]) for each in arguments]
        run = make_site().manage("serve", *filled, check=False, timeout=60)
    assert run.returncode == 1
    assert message in run.stderr
    assert "Traceback" not in run.stderr
