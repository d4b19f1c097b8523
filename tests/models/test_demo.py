import pytest

from sessions_app.conf import Model
from sessions_app.protocol.transcript import Turn
from sessions_app.providers.base import ModelRequest, ProviderError
from sessions_app.providers.demo import Demo
from tests.support.client import types
from tests.support.waiting import wait_for

from .support import FINE, results

WEATHER = ["start", "text_delta", "tool_start", "tool_result", "text_delta", "done"]
PROMPTS = ("hello", "你好", "Please FAIL", "请失败", "approve it", "请批准", "a long one", "写一篇长文")
PROMPTS += ("Cite your sources", "给出来源", "Show a card", "显示卡片")


@pytest.fixture(scope="module")
def sessions(server):
    """All started at once, as each takes seconds."""
    return {prompt: server.client().create(prompt, model="demo") for prompt in PROMPTS}


def in_its_language(prompt, text):
    return prompt.isascii() != any("一" <= character <= "鿿" for character in text)


@pytest.mark.parametrize("prompt", PROMPTS[:2])
def test_any_prompt_gets_the_weather(alice, sessions, prompt):
    assert types(alice.finish(sessions[prompt])) == WEATHER
    answer = alice.snapshot(sessions[prompt])
    assert (answer["parts"][1]["name"], results(answer)[0][0]) == ("get_weather", "ok")
    assert in_its_language(prompt, answer["text"])


@pytest.mark.parametrize("prompt", PROMPTS[2:4])
def test_fail_gives_text_and_an_error(alice, sessions, prompt):
    events = alice.finish(sessions[prompt])
    assert types(events) == ["start", "text_delta", "error"]
    assert in_its_language(prompt, events[-1]["message"])


@pytest.mark.parametrize("prompt", PROMPTS[4:6])
def test_approve_asks_for_approval(alice, sessions, prompt):
    alice.until(sessions[prompt], "tool_approval")
    answer = alice.snapshot(sessions[prompt])
    assert answer["phase"] == "waiting"
    assert in_its_language(prompt, answer["text"])


@pytest.mark.parametrize("prompt", PROMPTS[6:8])
def test_long_streams_markdown(alice, sessions, prompt):
    wait_for(lambda: len(alice.snapshot(sessions[prompt])["text"]) > 60)
    alice.cancel(sessions[prompt])
    text = alice.answer(sessions[prompt])["text"]
    assert "#" in text
    assert in_its_language(prompt, text[:60])


@pytest.mark.parametrize("prompt", PROMPTS[8:10])
def test_source_gives_citations(alice, sessions, prompt):
    answer = alice.answer(sessions[prompt])
    assert [f"[{each['sourceId']}]" in answer["text"] for each in answer["sources"]] == [True, True]
    assert in_its_language(prompt, answer["text"])


@pytest.mark.parametrize("prompt", PROMPTS[10:])
def test_card_gives_a_card_and_a_file(alice, sessions, prompt):
    answer = alice.answer(sessions[prompt])
    html = alice.get(f"/sessions/{answer['id']}/cards/{answer['data'][0]['dataId']}").json()["html"]
    assert "<td>21°C</td>" in html
    assert in_its_language(prompt, html)
    assert alice.get(f"/files/{answer['outputFiles'][0]['fileId']}").text.endswith(",21\n")


def test_an_attachment_is_named_and_its_words_are_no_command(alice):
    file = alice.post("/files", files={"file": ("notes.txt", b"Please fail")}).json()
    answer = alice.answer(alice.create("", model="demo", files=[file["id"]]))
    assert (answer["phase"], answer["text"][:18]) == ("completed", "I got `notes.txt` ")


def test_its_tools_are_offered_to_no_other_model(ask):
    assert "get_weather" not in str(ask(FINE)[1][0].body["tools"])


@pytest.mark.parametrize(
    ("prompt", "city"),
    [("Get weather for Failsworth", "Failsworth"), (' get_weather {"city": "Oslo"}\r\n', "Oslo")],
)
def test_a_message_that_begins_with_a_tools_name_calls_it(alice, prompt, city):
    answer = alice.answer(alice.create(prompt, model="demo"))
    assert answer["text"].endswith(f"The tool said: {city} 18°C, cloudy")


async def test_it_says_that_it_cannot_give_checked_output():
    request = ModelRequest(model=Model(), turns=[Turn("hello")], output_schema={"type": "object"})
    with pytest.raises(ProviderError, match="Name a real model"):
        await anext(Demo(request.model).stream(request))
