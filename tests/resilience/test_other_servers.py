"""Producers under plain `daphne`, `runserver` and uvicorn."""

import os
import signal
import threading

import pytest

from tests.resilience.support import COMMANDS, Reader, connect, crashes, health, raw_request, workers
from tests.support.client import fold, types
from tests.support.model_server import SILENCE, STOP
from tests.support.site import ROOT
from tests.support.waiting import wait_for


@pytest.mark.parametrize("name", COMMANDS)
def test_a_server_guards_requests_then_drains_and_hands_over(make_site, model, name):
    site, gate = make_site(**model.settings, DRAIN_SECONDS=600), threading.Event()
    server = site.serve(command=COMMANDS[name])
    with connect(server) as upload:
        upload.sendall(raw_request("/sessions", "POST", "Content-Length: 900000000\r\n"))
        upload.sendall(b" " * 5 * 2**20 if name == "uvicorn" else b"")
        assert upload.recv(100).startswith(b"HTTP/1.1 413")
    server.client(None).get("/accounts/link/the-secret")
    wait_for(lambda: "/accounts/link/…" in server.output, what="the access log")

    short = Reader(server.client().create(model.script(["a", gate, "b", STOP])), server).sees("a")
    long = Reader(server.client().create(model.script(["a", SILENCE], ["anew", STOP])), server).sees("a")
    server.signal(signal.SIGTERM)
    wait_for(lambda: health(server) == 503)
    gate.set()
    short.join(30)
    assert (types(short.events), short.text, short.connections) == (["start", "text_delta", "done"], "ab", 1)
    server.signal(signal.SIGTERM)
    server.process.wait(30)  # though a stream is open
    assert (workers(site), crashes(site)) == (set(), 0)
    assert "Traceback" not in server.output
    assert "the-secret" not in server.output
    assert fold(long.finish(server.start()))["text"] == "anew"


@pytest.mark.slow
def test_a_reload_and_ctrl_c_hand_over_under_the_reloader(make_site, model):
    site = make_site(**model.settings)
    settings = site.folder / "watched.py"
    settings.write_text("from config.settings import *")
    server = site.serve(
        command=[ROOT / "manage.py", "runserver", "{port}"],
        env={"DJANGO_SETTINGS_MODULE": "watched", "PYTHONPATH": f"{ROOT}{os.pathsep}{site.folder}"},
    )
    prompt = model.script(["one", SILENCE], ["two", SILENCE])
    reader = Reader(server.client().create(prompt), server).sees("one")
    wait_for(lambda: "reloading" in server.output or settings.touch() or len(model.requests[prompt]) > 1)
    reader.sees("two")
    os.killpg(server.process.pid, signal.SIGINT)
    server.process.wait(30)
    assert crashes(site) == 0
    assert "Traceback" not in server.output


HOST_ASGI = """
import asyncio
from sessions_app.asgi import get_asgi_application
site = get_asgi_application()

async def application(scope, receive, send):
    if scope["path"] != "/own":
        return await site(scope, receive, send)
    size = 0
    while (message := await receive())["more_body"]:
        size += len(message["body"])
    seen = [type(asyncio.get_running_loop()).__module__, scope["client"][0], size + len(message["body"])]
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": " ".join(map(str, seen)).encode()})
"""


@pytest.fixture
def host(make_site):
    site = make_site()
    (site.folder / "host_asgi.py").write_text(HOST_ASGI)
    (site.folder / "host_settings.py").write_text(
        "from config.settings import *\nASGI_APPLICATION = 'host_asgi.application'"
    )
    site.env |= {"DJANGO_SETTINGS_MODULE": "host_settings", "PYTHONPATH": f"{ROOT}{os.pathsep}{site.folder}"}
    return site


@pytest.mark.parametrize(("flags", "client"), [([], "127.0.0.1"), (["--proxy-headers"], "192.0.2.7")])
def test_serve_runs_the_hosts_application_and_trusts_a_proxy_only_if_told(host, flags, client):
    reply = host.serve(*flags).client().get("/own", headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.7"})
    assert reply.text == f"uvloop {client} 0"


def test_the_body_limit_leaves_the_hosts_own_uploads_alone(host):
    server = host.serve(command=["-m", "daphne", "-p", "{port}", "host_asgi:application"])
    assert server.client().post("/sessions", content=b"x" * 5_000_000).status_code == 413
    assert server.client().post("/own", content=b"x" * 5_000_000).text.endswith(" 5000000")
