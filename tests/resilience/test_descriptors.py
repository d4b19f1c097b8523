"""A worker that may open few files refuses in words, and resets nobody."""

import contextlib
import resource
from http.client import HTTPResponse

import psutil
import pytest

from tests.resilience.support import connect, health, raw_request
from tests.support.client import Client
from tests.support.model_server import SILENCE
from tests.support.site import NO_LIMITS
from tests.support.waiting import wait_for

LIMIT = 256


@pytest.mark.slow
def test_answers_and_then_streams_are_refused_and_stop_gets_through(make_site, model):
    server = make_site(**model.settings, **NO_LIMITS).serve()
    psutil.Process(server.process.pid).rlimit(resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
    client, prompt = server.client(), model.script(["a", SILENCE])
    replies = [client.post("/sessions", json={"prompt": prompt}) for _ in range(LIMIT // 2)]
    sessions = [reply.json()["id"] for reply in replies if reply.status_code == 201]
    assert {reply.json()["code"] for reply in replies[len(sessions) :]} == {"overloaded"}
    assert health(server) == 503
    assert server.output.count(f"may open only {LIMIT} files") == 1

    with contextlib.ExitStack() as stack:
        # One reader comes first, since the crowd's mere connections may take all that is left.
        reader = stack.enter_context(Client(server.url, "alice")).events(sessions[0])
        assert next(reader)["type"] == "start"
        crowd = [stack.enter_context(connect(server)) for _ in range(2 * LIMIT)]
        for connection in crowd:
            connection.sendall(raw_request(f"/sessions/{sessions[0]}/stream"))
        streams = [stack.enter_context(HTTPResponse(connection)) for connection in crowd]
        for stream in streams:
            stream.begin()
        assert {stream.status for stream in streams} - {200} == {503}
        assert server.client("bob").cancel(sessions[0]).status_code == 404  # on a new connection
        assert {client.cancel(session).status_code for session in sessions} == {202}
        assert list(reader)[-1]["type"] == "cancelled"
    assert {client.answer(session)["phase"] for session in sessions} == {"cancelled"}
    wait_for(lambda: health(server) == 200)
    assert "Traceback" not in server.output
