"""Readers and senders that are slow, stalled or gone."""

import contextlib
import json
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import httpx
import pytest

from tests.resilience.support import Reader, connect, raw_request
from tests.support.client import Client
from tests.support.model_server import SILENCE, STOP
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

MIB = 2**20
ORIGIN = "https://app.example"
SILENCE_SECONDS = 2


@pytest.fixture(scope="module")
def server(build_site, model):
    limits = NO_LIMITS | {"MAX_STREAMS_PER_USER": 1000}
    site = build_site("postgres", **model.settings, **limits, CORS_ORIGINS=[ORIGIN])
    yield site.serve(
        command=["-m", "tests.resilience.observed", SILENCE_SECONDS, "serve", "--port", "{port}"]
    )
    site.close()
    output = site.servers[0].output
    assert output.count("Traceback") == output.count("RuntimeError: A body fails.")


def vitals(server):
    with Client(server.url) as client:  # a connection of its own, as an idle one is soon closed
        return client.get("/vitals").json()


def once(server, figure, most):
    """The vitals, when that figure is so low. Seldom asked: each look is a request, and collects garbage."""
    return wait_for(lambda: time.sleep(0.5) or ((now := vitals(server))[figure] <= most and now))


def stalled(server, request):
    """A connection that sends this, and reads only until the reply has begun."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(request)
    assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
    return connection


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def test_readers_that_never_read_cost_little_and_delay_nobody(server, model):
    gate, client = threading.Event(), server.client()
    session = client.create(model.script(["a", gate, *["x" * 50_000] * 160, STOP]))
    request = raw_request(f"/sessions/{session}/stream")
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(stalled(server, request)) for _ in range(20)]
        gate.set()
        events = client.finish(session)
        assert 0 < vitals(server)["unsent"] < len(readers) * 1.5 * MIB  # of 8 MB each
        (late := HTTPResponse(readers[0])).begin()
        frames = [line for line in late.read().split(b"\n") if line.startswith(b'data: {"id"')]
    assert [json.loads(frame[6:]) for frame in frames] == events


def test_pipelined_requests_wait_for_their_replies_to_be_read(server, model):
    client = server.client()
    session = client.create(model.script([*["x" * 50_000] * 20, STOP]))
    client.finish(session)
    with stalled(server, raw_request(f"/sessions/{session}") * 60):
        for _ in range(60):  # time for as many turns
            client.snapshot(session)
        assert 0 < vitals(server)["unsent"] < 3 * MIB  # one reply


@pytest.mark.parametrize("path", ["/sessions", "/accounts/login/", "/nowhere"])
def test_a_body_over_the_limit_is_refused_before_it_is_sent(server, path):
    headers = f"Content-Length: {10**12}\r\nExpect: 100-continue\r\nOrigin: {ORIGIN}\r\n"
    with connect(server) as connection:
        connection.sendall(raw_request(path, "POST", headers))
        head, _, body = connection.recv(MIB).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 413")
    assert f"Access-Control-Allow-Origin: {ORIGIN}".encode() in head
    assert json.loads(body)["code"] == "too_large"


def test_an_endless_chunked_body_is_refused_and_cut_off(server):
    with connect(server) as connection:
        connection.sendall(raw_request("/sessions", "POST", "Transfer-Encoding: chunked\r\n"))
        piece = b"%x\r\n%b\r\n" % (MIB, b" " * MIB)
        connection.sendall(piece * 5)
        assert connection.recv(MIB).startswith(b"HTTP/1.1 413")
        with pytest.raises(ConnectionError):
            wait_for(lambda: connection.sendall(piece))


@pytest.mark.slow
def test_silent_connections_are_closed_but_a_quiet_stream_is_not(server, model):
    gate = threading.Event()
    reader = Reader(server.client().create(model.script(["a", gate, "b", STOP])), server).sees("a")
    beginnings = [
        b"",
        b"GET /healthz HTTP/1.1\r\nHo",
        raw_request("/sessions", "POST", "Content-Length: 100\r\n") + b"{",
        raw_request("/healthz"),  # and then idle
    ]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in beginnings]
        for connection, beginning in zip(connections, beginnings, strict=True):
            connection.sendall(beginning)
        assert [until_closed(each)[:12] for each in connections] == [b"", b"", b"", b"HTTP/1.1 200"]
    gate.set()
    reader.join(30)
    assert (reader.text, reader.connections) == ("ab", 1)


def test_a_body_that_fails_is_broken_off_and_requests_are_still_forgotten(server):
    with Client(server.url) as client, pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
        client.get("/failing")
    wait_for(lambda: "A body fails." in server.output)
    for _ in range(10):
        vitals(server)
    once(server, "requests", 3)


def test_a_websocket_and_an_unreadable_content_type_are_refused(server):
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    with connect(server) as connection:
        connection.sendall(raw_request("/", headers=f"{upgrade}Sec-WebSocket-Key: {'A' * 22}==\r\n"))
        assert connection.recv(MIB).startswith(b"HTTP/1.1 403")
    with Client(server.url, "alice") as client:
        assert client.post("/sessions", headers={"Content-Type": "a; charset*=nope''%41"}).status_code == 400


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_dropped_streams_leave_nothing_behind(server, model):
    client = Client(server.url).sign_in("alice")
    session = client.create(model.script(["a", SILENCE]))
    by_token = raw_request(f"/sessions/{session}/stream")
    by_cookie = by_token.replace(
        b"Authorization", f"Cookie: sessionid={client.cookies['sessionid']}\r\nX".encode()
    )

    def open_and_drop(number):
        with connect(server) as connection:
            connection.sendall(by_token if number % 10 else by_cookie)
            if number % 7:  # the others leave before any reply
                assert connection.recv(MIB).startswith(b"HTTP/1.1 200")
            if number % 3:  # a reset, not a close
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def after(streams):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(open_and_drop, range(streams)))
        wait_for(lambda: server.site.sql("SELECT count(*) FROM sessions_app_openstream") == [(0,)])
        return once(server, "requests", 3)

    # What a worker builds once, such as a cache, may come in any round. A leak shows in every one.
    now = after(300)
    for _ in range(3):
        before, now = now, after(1000)
        if now["objects"] < before["objects"] + 500:
            break
    client.close()
    assert now["tasks"] <= before["tasks"] + 2
    once(server, "threads", before["threads"] + 2)  # those of a burst end by themselves
    once(server, "files", before["files"] + 4)
    assert now["objects"] < before["objects"] + 500
    assert now["memory"] < before["memory"] + 15 * MIB  # the allocator alone varies by half of that
