"""The abuses. Each is done by alice, and returns a few words on what she got."""

import math
import resource
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx
import psutil

from tests.resilience.support import connect, raw_request
from tests.support.callers import at_once
from tests.support.client import Client
from tests.support.model_server import CALLS, SILENCE, STOP, call

from .stock import PROMPT_BYTES

WORDY = {"ASSISTANTS": {"wordy": "tests.chaos.abuses.host.Wordy"}}
HOLD_SECONDS = 4  # how long a standstill is watched
PURGE_SECONDS = 20  # and a purge, of which each step is like the one before


class Abuse(NamedTuple):
    act: Callable
    databases: tuple = ("sqlite", "postgres")
    settings: dict = {}
    stock: tuple = ()  # the arguments of stock.py, for what alice has stored before it begins
    most_mib: float = math.inf  # a cap on memory, past which the worker would have been killed
    among_guests: bool = False
    fills_the_worker: bool = False  # so the bystander's creates and /healthz may rightly get 503


ABUSES = {}


def abuse(**details):
    return lambda act: ABUSES.setdefault(act.__name__, Abuse(act, **details))


class Arena:
    """What an abuse works with. `scale` multiplies its size."""

    def __init__(self, server, model, scale, stack, stocked):
        self.server, self.model, self.scale = server, model, scale
        self.stocked = stocked  # the id of the last conversation of its stock
        self.alice = server.client("alice")
        self.alice.timeout = 300
        self._stack = stack

    def ask(self, *replies):
        return self.alice.create(self.model.script(*replies))

    def browser(self):
        return self._stack.enter_context(Client(self.server.url)).sign_in("alice")

    def guest(self):
        client = self._stack.enter_context(Client(self.server.url))
        client.headers["X-Forwarded-For"] = "192.0.2.1"
        return client

    def live_answer_of(self, events):
        session = self.alice.create(str(events))
        assert any(int(event["id"]) >= events for event in self.alice.events(session)), "it ended early"
        return session

    def watch_purge(self, total):
        """Wait until the sessions of its stock are gone, or long enough."""
        stock = "SELECT count(*) FROM sessions_app_session WHERE model = 'brief'"
        deadline = time.monotonic() + PURGE_SECONDS
        while (left := self.server.site.sql(stock)[0][0]) and time.monotonic() < deadline:
            time.sleep(0.2)
        return f"{total - left} of {total} sessions purged"

    def stall(self, request):
        """Send a request, and never read its reply."""
        connection = self._stack.enter_context(connect(self.server))
        connection.sendall(request)
        return connection


def tally(outcomes):
    return ", ".join(f"{count} × {outcome}" for outcome, count in Counter(outcomes).most_common())


def calls(count, name, **arguments):
    return [*(call(name, arguments, f"call{index}", index) for index in range(count)), CALLS]


def ending(client, session):
    *_, last = client.events(session)
    return last.get("code", last["type"])


def status(client, path, **options):
    with client.stream("GET", path, **options) as reply:
        for _ in reply.iter_raw():
            pass
        return reply.status_code


@abuse()
def waiting_responses(arena):
    """Requests that wait for a whole answer, under a synchronous middleware."""

    def ask(_):
        body = {"model": "wild", "input": arena.model.script([12, "Late.", STOP])}
        return arena.alice.post("/v1/responses", json=body).status_code

    return tally(at_once(ask, range(4 * arena.scale)))


@abuse(databases=["postgres"])
def tools_that_keep_connections(arena):
    session = arena.ask(calls(8 * arena.scale, "query", wait=14), ["Done.", STOP])
    arena.alice.until(session, "tool_start")
    time.sleep(HOLD_SECONDS)
    return arena.alice.snapshot(session)["phase"]


@abuse(databases=["postgres"])
def cancel_in_a_long_transaction(arena):
    session = arena.ask(["word ", 0.05] * 200 + [STOP])  # it ends while its row is locked
    arena.alice.get(f"/host/cancel/{session}").raise_for_status()
    return ending(arena.alice, session)


@abuse()
def tools_that_hang(arena):
    endings = []
    for _ in range(arena.scale):
        session = arena.ask(calls(16, "query", wait=3600))
        arena.alice.until(session, "tool_start")
        time.sleep(0.3)
        arena.alice.cancel(session)
        endings.append(ending(arena.alice, session))
    time.sleep(2)
    return tally(endings)


@abuse(settings={"MAX_ACTIVE_PER_USER": 60})
def blocking_producers(arena):
    began = time.monotonic()
    sessions = [arena.alice.create(model="blocking") for _ in range(6 * arena.scale)]
    return f"{tally(ending(arena.alice, each) for each in sessions)} in {time.monotonic() - began:.1f} s"


@abuse(stock=(50, "a", "together"))
def huge_history(arena):
    for _ in range(10):
        sent = arena.alice.create("a" * PROMPT_BYTES, conversationId=arena.stocked, model="brief")
        ending(arena.alice, sent)
    return ending(arena.alice, arena.alice.create("hi", conversationId=arena.stocked, model="wild"))


@abuse(stock=(50, "a", "together"), most_mib=512)
def takeover_of_huge_histories(arena):
    """As many answers as one user may have, each with megabytes to read back, lose another worker."""
    doomed = arena.server.site.serve(env=arena.server.env)
    sessions = []
    for conversation in [arena.stocked, *[None] * 7]:
        padding = "" if conversation else "a" * PROMPT_BYTES
        prompt = padding + arena.model.script(["half", SILENCE], ["whole", STOP])
        sessions.append(doomed.client().create(prompt, conversationId=conversation, model="wild"))
        doomed.client().until(sessions[-1], "text_delta")
    doomed.kill()
    endings = [ending(arena.alice, each) for each in sessions]
    assert set(endings) == {"done"}, endings
    return tally(endings)


@abuse()
def export_of_backticks(arena):
    answer = arena.alice.answer(arena.ask(["`" * 150_000 * arena.scale, STOP]))
    return status(arena.browser(), f"/c/{answer['conversationId']}/export.md")


@abuse(stock=(25, "a", "together"))
def stalled_readers_of_a_conversation(arena):
    for _ in range(4 * arena.scale):
        arena.stall(raw_request(f"/conversations/{arena.stocked}"))
    time.sleep(HOLD_SECONDS)
    return f"{4 * arena.scale} stalled"


@abuse()
def stalled_readers_of_tool_outputs(arena):
    session = arena.ask(calls(128, "large"), ["Done.", STOP])
    ended = ending(arena.alice, session)
    for _ in range(4 * arena.scale):
        arena.stall(raw_request(f"/sessions/{session}/stream"))
    time.sleep(HOLD_SECONDS / 2)
    return ended


@abuse(settings=WORDY | {"MAX_STREAMS_PER_USER": 1000})
def crowd_joins_a_long_answer(arena):
    session = arena.live_answer_of(60_000)
    conversation = arena.alice.get("/conversations").json()["conversations"][0]["id"]

    def join(number):
        if number % 2:
            return status(arena.alice, f"/sessions/{session}")
        with arena.alice.stream("GET", f"/ag-ui/{conversation}/stream") as reply:
            next(reply.iter_raw())
            return reply.status_code

    with ThreadPoolExecutor(60) as threads:
        return tally(threads.map(join, range(60 * arena.scale)))


@abuse(stock=(20, "-", "apart"))
def slow_searches(arena):
    browser = arena.browser()

    def search(number):
        client, path = (arena.alice, "/conversations") if number % 2 else (browser, "/chat/list")
        return status(client, path, params={"q": "-" * 63 + "x"})

    return tally(at_once(search, range(24)))


@abuse(stock=(100, "a", "together"))
def deleting_a_huge_conversation(arena):
    arena.alice.delete(f"/conversations/{arena.stocked}").raise_for_status()
    return arena.watch_purge(100 * arena.scale)


@abuse(stock=(1, "a", "apart", 71_000))
def deleting_a_busy_user(arena):
    arena.alice.get("/host/delete-alice").raise_for_status()
    return arena.watch_purge(arena.scale)


@abuse(among_guests=True)
def guest_spends_the_budget(arena):
    outcomes = []
    for size in [3_000_000, *[280_000] * 5] * arena.scale:
        guest = arena.guest()  # each without the cookies of the one before
        reply = guest.post("/sessions", json={"prompt": "a" * size + arena.model.script(["a", SILENCE])})
        outcomes.append(reply.status_code)
        if reply.is_success:
            time.sleep(0.5)
            guest.cancel(reply.json()["id"])
            ending(guest, reply.json()["id"])
    time.sleep(2)
    return tally(outcomes)


@abuse(among_guests=True)
def guest_holds_streams(arena):
    guest = arena.guest()
    session = guest.create(arena.model.script(["a", SILENCE]))
    request = (
        f"GET /sessions/{session}/stream HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n"
    )
    outcomes = [int(arena.stall(request.encode()).recv(12)[-3:]) for _ in range(64 * arena.scale)]
    time.sleep(2)
    return tally(outcomes)


@abuse(settings={"MAX_ACTIVE_PER_USER": 0, "MAX_STREAMS_PER_USER": 0}, fills_the_worker=True)
def more_answers_than_descriptors(arena):
    psutil.Process(arena.server.process.pid).rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    outcomes = []
    for _ in range(600):
        try:
            reply = arena.alice.post("/sessions", json={"prompt": arena.model.script(["a", 3600])})
            outcomes.append(reply.status_code)
            if reply.is_success:
                arena.stall(raw_request(f"/sessions/{reply.json()['id']}/stream"))
        except httpx.TransportError, OSError:
            outcomes.append("reset")
    time.sleep(2)
    assert "reset" not in outcomes, tally(outcomes)
    return tally(outcomes)
