"""The database goes away and comes back: 503 meanwhile, nothing lost, and no restart needed."""

import contextlib
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.resilience.support import QUICK, Reader, crashes, health, sqlite_locked, workers
from tests.support.client import Client, types
from tests.support.model_server import STOP
from tests.support.services import Postgres
from tests.support.site import Site
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def own_postgres():
    server = Postgres(max_connections=50, superuser_reserved_connections=0, fsync="off")
    yield server
    server.close()


@pytest.fixture(scope="module")
def pair(own_postgres, model, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), own_postgres.url(), **model.settings, **QUICK).seed()
    yield site.serve(wait=False), site.serve()
    site.close()


@contextlib.contextmanager
def answer_across(model, producing, reading):
    """An answer that the model ends inside the block, and that must be whole and uninterrupted after it."""
    gate = threading.Event()
    wait_for(lambda: health(producing) == health(reading) == 200, 90)
    prompt = model.script(["before ", gate, "during", STOP])
    reader = Reader(producing.client().create(prompt), reading).sees("before")
    yield reader, gate
    reader.join(60)
    wait_for(lambda: health(producing) == health(reading) == 200)
    assert types(reader.finish(producing)) == ["start", "text_delta", "done"]
    assert (reader.text, reader.connections, len(model.requests[prompt])) == ("before during", 1, 1)
    assert producing.client().answer(producing.client().create())["text"] == "Hello."
    assert crashes(producing.site) == 0
    assert "Traceback" not in producing.output + reading.output


def assert_unavailable(*requests):
    with ThreadPoolExecutor(len(requests)) as threads:
        replies = list(threads.map(lambda request: request(), requests))
    for reply in replies:
        assert reply.status_code == 503, reply.url
        assert reply.headers["Retry-After"] == "1"


def api_calls(server, session):
    client = server.client()
    return [
        lambda: client.post("/sessions", json={"prompt": "hello"}),
        lambda: client.get(f"/sessions/{session}"),
        lambda: client.get(f"/sessions/{session}/stream"),
        lambda: client.get("/healthz"),
    ]


@pytest.mark.parametrize("crash", [False, True], ids=["stopped", "crashed"])
@pytest.mark.slow
def test_postgres_restarts(own_postgres, pair, model, crash):
    first, second = pair
    with answer_across(model, first, second) as (reader, gate), Client(first.url) as browser:
        browser.sign_in("admin")
        pages = [lambda path=path: browser.get(path) for path in ("/", "/admin/", "/conversations")]
        with own_postgres.stopped(crash):
            gate.set()
            assert_unavailable(*api_calls(first, reader.session), *pages)  # takes longer than a lease
            assert reader.text == "before "
    with Client(first.url) as browser:
        assert browser.sign_in("admin").get("/admin/").status_code == 200
    assert 1 <= first.output.count("The database is unavailable") <= 5


@pytest.mark.slow
def test_postgres_hangs(own_postgres, pair, model):
    first, second = pair
    with answer_across(model, first, second) as (reader, gate), own_postgres.frozen():
        gate.set()
        assert_unavailable(*api_calls(first, reader.session))


@pytest.mark.slow
def test_a_hundred_idle_streams_leave_room_on_fifty_connections(pair, model):
    first, second = pair
    first.wait()
    gate = threading.Event()
    session = first.client().create(model.script(["a", gate]))
    with contextlib.ExitStack() as streams, Client(second.url) as browser:
        browser.sign_in("admin")
        own = browser.create(model.script(["a", gate]))
        for _ in range(25):
            for client, target in [
                (first.client(), session),
                (second.client(), session),
                *[(browser, own)] * 2,
            ]:
                assert streams.enter_context(client.stream("GET", f"/sessions/{target}/stream")).is_success
        assert browser.get("/admin/sessions_app/session/").status_code == 200
        assert second.client().cancel(session).status_code == browser.cancel(own).status_code == 202
        assert first.client().answer(session)["phase"] == browser.answer(own)["phase"] == "cancelled"


@pytest.mark.slow
def test_sqlite_is_locked_for_longer_than_a_lease(make_site, model):
    site = make_site(**model.settings, **QUICK)
    first, second = site.serve(wait=False), site.serve()
    with answer_across(model, first, second) as (reader, gate), sqlite_locked(site):
        gate.set()
        assert_unavailable(api_calls(first, reader.session)[0])
        assert second.client().snapshot(reader.session)["text"] == reader.text == "before "
        assert health(first) == health(second) == 503
    assert len(workers(site)) == 2


def test_sqlite_cannot_grow(make_site, model):
    server = make_site(**model.settings, **QUICK).serve()
    process, unlimited = psutil.Process(server.process.pid), resource.RLIM_INFINITY
    with answer_across(model, server, server) as (reader, gate):
        # As on a full disk, a write past this point fails. The server's own output stays below it.
        process.rlimit(resource.RLIMIT_FSIZE, (4096, unlimited))
        gate.set()
        assert_unavailable(api_calls(server, reader.session)[0])
        wait_for(lambda: health(server) == 503)
        assert reader.text == "before "
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
