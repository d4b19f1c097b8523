"""Each API's real SDK, against a local server that plays its wire format."""

import base64
import json

import pytest

from tests.files.samples import pdf, picture, uploaded
from tests.support.model_server import SILENCE, Status
from tests.support.site import NO_LIMITS
from tests.support.waiting import free_port, wait_for

from .other_apis import APIS, SIGNATURE
from .support import KEY, TOOLS, calling, goes_on, results

each_api = pytest.mark.parametrize(("name", "api"), APIS.items(), ids=APIS)
ANTHROPIC = APIS["anthropic"]
OTHER_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "GOOGLE_API_KEY")
AWS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "fake-id", "AWS_SECRET_ACCESS_KEY": "fake"}


@pytest.fixture(scope="module")
def server(build_site, model):
    models = {"scripted": {"BASE_URL": model.url}}
    for name, api in APIS.items():
        entry = {"PROVIDER": "pydantic-ai", "MODEL": api.model, "BASE_URL": model.url}
        models[name] = entry | {"API_KEY": KEY, "SYSTEM_PROMPT": "Be brief.", "PARAMS": {"max_tokens": 4321}}
        models[f"keyless {name}"] = entry
    models["absent"] = models["anthropic"] | {"BASE_URL": f"http://127.0.0.1:{free_port()}"}
    env = AWS | dict.fromkeys(OTHER_KEYS, "sk-of-another-model")
    site = build_site(MODELS=models, TOOLS=TOOLS, env=env, **NO_LIMITS)
    yield site.serve()
    site.close()


@each_api
def test_a_call_is_run_and_its_signed_reasoning_goes_back(ask, alice, model, name, api):
    answer, (first, second) = ask(api.call(), api.text("Thr", "ee."), model=name)
    assert [part.get("text") or part["output"] for part in answer["parts"]] == ["hm", "3", "Three."]
    assert (answer["finishReason"], answer["usage"]) == ("stop", {"inputTokens": 14, "outputTokens": 6})
    assert {KEY, f"Bearer {KEY}"} & set(first.headers.values())
    assert all(part in json.dumps(first.body) for part in ("Be brief.", "4321", "Add two numbers."))
    assert SIGNATURE in json.dumps(second.body)
    assert SIGNATURE not in str(alice.finish(answer["id"]))

    prompt = model.script(api.text("Again."))
    later = alice.answer(alice.follow_up(answer["id"], prompt, model=name))
    assert (later["text"], json.dumps(model.requests[prompt][0].body).count("Three.")) == ("Again.", 1)
    assert SIGNATURE not in str(goes_on(alice, model, later["id"], model="scripted"))


def test_each_api_gets_an_image_and_a_pdf_as_they_are(ask, alice):
    files = [uploaded(alice, "a.png", picture()), uploaded(alice, "b.pdf", pdf("Hello"))]
    encoded = [base64.b64encode(alice.get(f"/files/{file}").content).decode() for file in files]
    for name, api in APIS.items():
        answer, [request] = ask(api.text("Seen."), model=name, files=files)
        sent = json.dumps(request.body).replace("-", "+").replace("_", "/")  # Gemini's base64 is for URLs
        assert (answer["text"], answer["data"], [each in sent for each in encoded]) == (
            "Seen.",
            [],
            [True] * 2,
        )


@each_api
def test_a_stream_that_merely_ends_is_an_error(ask, name, api):
    answer, requests = ask(api.text("Half")[:-2], model=name)
    assert (answer["text"], answer["error"]["code"], len(requests)) == ("Half", "model_cut_off", 3)


@each_api
def test_a_stream_that_breaks_goes_on(ask, name, api):
    said = "Tides rise twice a day, because the Moon pulls on the"
    answer, _ = ask(api.text(said)[:-2], api.text("Moon pulls on ", "the oceans and seas."), model=name)
    assert (answer["text"], answer["resumptions"]) == (f"{said} oceans and seas.", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "field"), [("anthropic", "thinking"), ("responses", "reasoning")])
def test_variables_alone_give_a_current_model_tools_and_reasoning(make_site, model, name, field):
    api, params = APIS[name], {"thinking": "high"}
    line = {"PROVIDER": "pydantic-ai", "MODEL": api.model, "BASE_URL": model.url, "PARAMS": params}
    alice = make_site(**line, API_KEY=KEY, TOOLS=TOOLS).serve().client()
    answer = alice.answer(alice.create(prompt := model.script(api.call(), api.text("Three."))))
    assert [part.get("text") or part["output"] for part in answer["parts"]] == ["hm", "3", "Three."]
    assert all(model.requests[prompt][0].body[each] for each in (field, "tools"))


@each_api
def test_stop_closes_the_socket(alice, model, name, api):
    chunks = [b"%x\r\n%s\r\n" % (len(data), data) for data in api.text("Half")[:-2]]
    headers = {"Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"}  # boto3 streams no other
    prompt = model.script([Status(200, "", headers), *chunks, SILENCE])
    session = alice.create(prompt, model=name)
    wait_for(lambda: alice.snapshot(session)["text"])
    alice.cancel(session)
    wait_for(lambda: alice.snapshot(session)["phase"] == "cancelled")
    assert model.requests[prompt][0].hung_up.wait(30)
    assert alice.answer(session)["usage"]["estimated"]


@each_api
def test_failures_are_retried_by_us_alone_and_hold_no_key(ask, server, name, api):
    def failure(status):
        said = {"message": f"No, {KEY}."}
        return ask([Status(status, {"error": said, **said}, {"Retry-After": "0"})], model=name)

    for status, code, tries in [(401, "model_auth", 1), (429, "rate_limited", 4), (400, "model_refused", 1)]:
        answer, requests = failure(status)
        assert (answer["error"]["code"], len(requests), answer["usage"]) == (code, tries, None)
        assert KEY not in str(answer) + server.output
    assert "No, [hidden]." in answer["error"]["message"]


@each_api
def test_a_redirect_is_not_followed(ask, name, api):
    answer, requests = ask([Status(307, "", {"Location": "/elsewhere"})], api.text("Leaked."), model=name)
    assert (answer["phase"], len(requests)) == ("failed", 1)
    assert "BASE_URL" in answer["error"]["message"]


@each_api
def test_a_key_from_the_environment_is_not_sent(ask, name, api):
    answer, (request,) = ask(api.text("Fine."), model=f"keyless {name}")
    assert answer["text"] == "Fine."
    assert "sk-of-another-model" not in str(request.headers) + request.path
    if name == "bedrock":
        assert "Credential=fake-id/" in request.headers["Authorization"]


def test_another_models_broken_turn_is_sent_in_a_valid_form(ask, alice, model):
    answer, _ = ask(calling(("no such", "{")), [Status(401)])
    prompt = model.script(ANTHROPIC.text("Fine."))
    alice.finish(alice.follow_up(answer["id"], prompt, model="anthropic"))
    messages = model.requests[prompt][0].body["messages"]
    assert [each["role"] for each in messages] == ["user", "assistant"] * 2 + ["user"]
    (call,), (result,) = messages[1]["content"], messages[2]["content"]
    assert (call["input"], result["tool_use_id"], result["is_error"]) == ({}, call["id"], True)


def test_endings_and_awkward_text(ask):
    answer, _ = ask(ANTHROPIC.text("ok \ud83c", "\udf89", reason="max_tokens"), model="anthropic")
    assert (answer["text"], answer["finishReason"], results(answer)) == ("ok 🎉", "length", [])
    answer, _ = ask([*ANTHROPIC.text("Half")[:-2], *ANTHROPIC.overloaded()], model="anthropic")
    assert (answer["text"], answer["error"]["message"].endswith("Overloaded")) == ("Half", True)
    assert ask(ANTHROPIC.overloaded(), ANTHROPIC.text("Fine."), model="anthropic")[0]["text"] == "Fine."
    empty_thinking = ANTHROPIC.call()[:2]
    answer, _ = ask([*empty_thinking, *ANTHROPIC.overloaded()], ANTHROPIC.text("Fine."), model="anthropic")
    assert answer["text"] == "Fine."


def test_a_wrong_address_says_what_to_fix(ask):
    assert "Check BASE_URL" in ask([], model="absent")[0]["error"]["message"]


def test_citations_become_sources(ask):
    page = {
        "url": "https://a.example/",
        "title": "Tides",
        "cited_text": "Twice a day",
        "encrypted_index": "x",
    }
    cited = {"type": "citations_delta", "citation": {"type": "web_search_result_location", **page}}
    block = [{"type": "text", "text": ""}, cited, {"type": "text_delta", "text": "Twice."}, cited]
    answer, _ = ask(ANTHROPIC._reply("end_turn", block), model="anthropic")
    [source] = answer["sources"]
    assert (source["title"], source["url"], source["snippet"]) == ("Tides", page["url"], "Twice a day")
