"""The well-behaved user. It has a process and a model of its own, so the abuser's work cannot slow it."""

import contextlib
import multiprocessing
import threading
from collections import Counter, defaultdict
from time import monotonic

import httpx

from tests.support.client import Client
from tests.support.model_server import CALLS, SILENCE, ModelServer, call

WORD_SECONDS = 0.05
REST_SECONDS = 0.05
PATIENCE_SECONDS = 20


class Bystander:
    def __init__(self):
        processes = multiprocessing.get_context("spawn")
        self._pipe, theirs = processes.Pipe()
        self._process = processes.Process(target=_obey, args=[theirs], daemon=True)
        self._process.start()
        self.model_url = self._pipe.recv()

    def begin(self, url, as_guest):
        """Return once its stream is flowing."""
        self._pipe.send((url, as_guest))
        self._pipe.recv()

    def end(self):
        """Return the seconds that each kind of thing took, and a count of what went wrong."""
        self._pipe.send(None)
        return self._pipe.recv()

    def close(self):
        self._process.kill()
        self._process.join()


def _obey(pipe):
    model = ModelServer()
    model.handle_error = lambda *_: None  # each worker is killed in the end
    pipe.send(model.url)
    while True:
        visit = _Visit(model, *pipe.recv())
        threads = [threading.Thread(target=work) for work in (visit.read_on, visit.chat, visit.chat)]
        for thread in threads:
            thread.start()
        pipe.send(visit.flowing.wait(PATIENCE_SECONDS))
        pipe.recv()
        visit.over.set()
        for thread in threads:
            thread.join()
        pipe.send((dict(visit.seconds), visit.troubles))


class _Visit:
    def __init__(self, model, url, as_guest):
        self.seconds, self.troubles = defaultdict(list), Counter()
        self.flowing, self.over = threading.Event(), threading.Event()
        self._model, self._url, self._as_guest = model, url, as_guest

    def read_on(self):
        """One long answer, for the pauses in it."""
        with self._client() as client, self._noting("stream"):
            session = self._create(client, ["word ", WORD_SECONDS] * 100_000)
            last = None
            for event in client.events(session):
                if last:
                    self.seconds["pause"].append(monotonic() - last)
                    assert event["type"] == "text_delta", event
                if event["type"] == "text_delta":
                    last = monotonic()
                    self.flowing.set()
                if self.over.is_set():
                    return

    def chat(self):
        with self._client() as client:
            while not self.over.wait(REST_SECONDS):
                with self._noting("answer"):
                    self._ask_and_stop(client)
                with self._noting("list"), self._timed("list"):
                    if not self._as_guest:
                        client.get("/conversations").raise_for_status()
                with self._noting("health"), self._timed("health"):
                    client.get("/healthz").raise_for_status()

    def _ask_and_stop(self, client):
        with self._timed("create"):
            session = self._create(client, [call("query"), CALLS], ["word", SILENCE])
        with contextlib.closing(client.events(session)) as events:
            try:
                with self._timed("first text"):  # after a synchronous tool with a query
                    before = _until(events, "text_delta")
            finally:
                stopped_at = monotonic()
                client.cancel(session).raise_for_status()
            _until(events, "cancelled")
            self.seconds["stop"].append(monotonic() - stopped_at)
        assert [event["status"] for event in before if event["type"] == "tool_result"] == ["ok"], before

    def _create(self, client, *replies):
        body = {"prompt": self._model.script(*replies), "model": "steady"}
        return client.post("/sessions", json=body).raise_for_status().json()["id"]

    @contextlib.contextmanager
    def _client(self):
        with Client(self._url, None if self._as_guest else "bob") as client:
            # A new connection each time, which a worker without descriptors would reset.
            client.headers.update({"Connection": "close", "X-Forwarded-For": "192.0.2.2"})
            client.timeout = PATIENCE_SECONDS
            yield client

    @contextlib.contextmanager
    def _timed(self, name):
        began = monotonic()
        try:
            yield
        finally:
            self.seconds[name].append(monotonic() - began)

    @contextlib.contextmanager
    def _noting(self, name):
        try:
            yield
        except httpx.HTTPStatusError as error:
            self.troubles[f"{error.request.method} for {name}: {error.response.status_code}"] += 1
        except (httpx.HTTPError, AssertionError) as error:
            self.troubles[f"{name}: {error!r}"[:200]] += 1


def _until(events, event_type):
    seen = []
    for event in events:
        if event["type"] == event_type:
            return seen
        seen.append(event)
    raise AssertionError(f"it ended with {seen[-1:]}")
