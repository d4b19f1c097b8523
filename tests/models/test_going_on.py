"""After a break, a crash or Continue, the text stays and the model goes on from it; or a fallback does."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer

import pytest

from sessions_app.runtime.asking.going_on import IN_WORDS
from tests.support.client import types
from tests.support.model_server import DONE, SILENCE, STOP, Status, _Handler, chunk
from tests.support.site import NO_LIMITS
from tests.support.waiting import free_port, wait_for

from .support import FINE, TOOLS, calling, results

WHOLE = (
    "Tides rise twice a day, because the Moon pulls on the oceans.\n\n"
    "潮汐每天涨落两次，因为月球吸引海水。 That is all."
)
OTHER = "The sea goes up and down, because the Moon pulls on the oceans. Nothing more."
LENGTH = chunk(finish="length")


@dataclass
class Plan:
    manner: str
    cuts: list  # for each request in turn: how far in the whole text it gets, and what comes then
    prompt: str = field(default_factory=lambda: str(uuid.uuid4()))
    bodies: list = field(default_factory=list)

    def text_for(self, prefix, quoted):
        if len(self.bodies) == 1 or self.manner == "repeats":
            return WHOLE
        if self.manner in ("continues", "known") and prefix:
            return WHOLE.removeprefix(prefix)
        if self.manner == "obeys" and quoted:
            return WHOLE[WHOLE.index(quoted) :]
        if self.manner == "parrots" and quoted:
            return quoted + "."
        return OTHER


class Teller(_Handler):
    def do_GET(self):
        self._play([Status(200, {"data": [{"owned_by": self.path.split("/")[1]}]})])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/apply-template"):  # as llama.cpp does with --no-prefill-assistant
            return self._play([Status(200, {"prompt": "One, two<|im_end|>\n<|im_start|>assistant\n"})])
        plan, last = self.server.plans[body["messages"][0]["content"]], body["messages"][-1]
        plan.bodies.append(body)
        prefix = last["content"] if last["role"] == "assistant" else ""
        opening = IN_WORDS.format("")
        quoted = last["content"].removeprefix(opening) if last["content"].startswith(opening) else ""
        text, ending = plan.text_for(prefix, quoted), [STOP, DONE]
        if plan.cuts and WHOLE.endswith(text):
            end, *ending = plan.cuts.pop(0)
            text = text[: end - len(WHOLE)]
        return self._play([*(text[n : n + 3] for n in range(0, len(text), 3)), *ending])


@pytest.fixture(scope="module")
def teller():
    with ThreadingHTTPServer(("127.0.0.1", 0), Teller) as server:
        server.plans = {}
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def server(build_site, model, teller):
    at = {name: f"http://127.0.0.1:{teller.server_port}/{name}/v1" for name in ("any", "vllm", "llamacpp")}
    models = {
        "scripted": {"BASE_URL": model.url},
        **{name: {"BASE_URL": url} for name, url in at.items()},
        "absent": {"BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "FALLBACK": "scripted"},
        "main": {"BASE_URL": model.url, "FALLBACK": "spare"},
        "spare": {"BASE_URL": model.url, "FALLBACK": "main"},
        "shaky": {"BASE_URL": at["any"], "FALLBACK": "vllm"},
        "demo": {},
    }
    site = build_site(MODELS=models, TOOLS=TOOLS, **NO_LIMITS)
    yield site.serve()
    site.close()


@pytest.fixture
def tell(alice, teller):
    def tell(manner, *cuts, model=None):
        plan = Plan(manner, list(cuts))
        teller.plans[plan.prompt] = plan
        return alice.create(plan.prompt, model=model or ("vllm" if manner == "known" else "any")), plan

    return tell


def joined(events):
    """What a client shows that knows only deltas."""
    return "".join(event["delta"] for event in events if event["type"] == "text_delta")


def proceed(client, session):
    response = client.post("/sessions", json={"continues": session})
    assert response.is_success, response.text
    return response.json()["id"]


GOING_ON = ["known", "continues", "obeys", "repeats"]


@pytest.mark.parametrize("manner", GOING_ON)
@pytest.mark.parametrize("ends", [(57,), (46, 63), (70,)])
def test_a_broken_stream_goes_on(alice, tell, manner, ends):
    session, plan = tell(manner, *((end,) for end in ends))
    events, answer = alice.finish(session), alice.answer(session)
    assert (joined(events), answer["finishReason"], len(answer["parts"])) == (WHOLE, "stop", 1)
    assert (answer["resumptions"], answer["recoveries"]) == (len(ends), 0)
    assert answer["usage"]["inputTokens"] > 100 * len(plan.bodies)  # each request is paid for


@pytest.mark.parametrize(("manner", "name"), [("afresh", "any"), ("parrots", "any"), ("afresh", "llamacpp")])
def test_a_broken_stream_that_cannot_be_joined_ends_in_an_error_with_its_text(alice, tell, manner, name):
    session, _ = tell(manner, (57,), model=name)
    events = alice.finish(session)
    assert (joined(events), types(events)) == (WHOLE[:57], ["start", "text_delta", "error"])
    assert events[-1]["code"] == "model_cut_off"


def test_the_third_break_ends_it(alice, tell):
    session, plan = tell("known", (10,), (20,), (30,))
    answer = alice.answer(session)
    assert (answer["text"], answer["error"]["code"], len(plan.bodies)) == (WHOLE[:30], "model_cut_off", 3)


def test_after_a_crash_the_text_stays_if_it_can_be_joined(alice, server, tell):
    sessions = {manner: tell(manner, (57, SILENCE))[0] for manner in (*GOING_ON, "afresh", "parrots")}
    demo = alice.create("hello", model="demo")
    unbroken = joined(alice.finish(demo))
    for session in sessions.values():
        wait_for(lambda session=session: alice.snapshot(session)["text"] == WHOLE[:57])
    alice.until(demo := alice.create("hello", model="demo"), "text_delta")
    server.restart()
    assert (joined(alice.finish(demo)), alice.answer(demo)["recoveries"]) == (unbroken, 0)
    for manner, session in sessions.items():
        events, goes_on = alice.finish(session), manner in GOING_ON
        assert types(events)[2:] == ["resumed" if goes_on else "recovered", "text_delta", "done"]
        assert (joined(events) == WHOLE) if goes_on else (alice.answer(session)["text"] == OTHER)


@pytest.mark.parametrize("manner", GOING_ON)
def test_continue_goes_on_after_the_output_limit_and_after_stop(alice, tell, manner):
    cut, _ = tell(manner, (46, LENGTH, DONE), (70, SILENCE))
    assert alice.answer(cut)["finishReason"] == "length"
    stopped = proceed(alice, cut)
    wait_for(lambda: alice.snapshot(stopped)["text"] == WHOLE[:70])
    alice.cancel(stopped)
    alice.finish(stopped)
    whole = proceed(alice, stopped)
    assert (joined(alice.finish(whole)), alice.answer(whole)["finishReason"]) == (WHOLE, "stop")
    assert alice.answer(cut)["text"] == WHOLE[:46]


def test_continue_that_cannot_be_joined_says_so(alice, tell):
    cut, _ = tell("afresh", (46, LENGTH, DONE))
    alice.finish(cut)
    answer = alice.answer(proceed(alice, cut))
    assert (answer["text"], answer["error"]["code"]) == (WHOLE[:46], "cannot_continue")


def test_continue_runs_no_tool_again(ask, alice):
    cut, requests = ask(calling(("add", {"a": 1})), ["It is", LENGTH, DONE], ["It is two.", STOP, DONE])
    answer = alice.answer(proceed(alice, cut["id"]))
    assert (answer["text"], results(answer)) == ("It is two.", [("ok", "2")])
    assert requests[-1].body["messages"] == requests[1].body["messages"]


def test_a_fallback_answers_when_the_model_fails_for_good(ask, alice):
    answer, _ = ask(FINE, model="absent")
    assert (answer["text"], answer["answeredBy"], answer["data"]) == ("Fine.", "scripted", [])
    waits = [event["value"] for event in alice.finish(answer["id"]) if event["type"] == "data"]
    assert [wait and wait["code"] for wait in waits] == ["model_unreachable", None] * 3


def test_a_fallback_keeps_the_answer_and_gets_only_its_own_signatures(ask):
    def signed(name):
        return [chunk({"extra_content": name}), *calling(("add", {"a": 1}))]

    answer, requests = ask(signed("first"), [Status(401)], signed("second"), FINE, model="main")
    assert (answer["text"], [each.body["model"] for each in requests]) == (
        "Fine.",
        ["main"] * 2 + ["spare"] * 2,
    )
    assert [each.get("extra_content") for each in requests[-1].body["messages"][1::2]] == [None, "second"]


def test_fallbacks_that_name_each_other_are_each_asked_once(ask):
    answer, requests = ask([Status(401)], model="main")
    assert (answer["error"]["code"], len(requests)) == ("model_auth", 2)


def test_a_fallback_goes_on_from_the_text(alice, tell):
    session, _ = tell("known", (46, {"error": {"message": "no"}}), model="shaky")
    events = alice.finish(session)
    assert (joined(events), types(events)[2:4]) == (WHOLE, ["fallback", "resumed"])
