"""A long answer arrives whole, and costs a client work in proportion."""

import pytest

from sessions_app.models import Session
from sessions_app.protocol import events
from sessions_app.web.dialects.ag_ui.encoder import Run, RunEncoder
from sessions_app.web.dialects.ai_sdk.encoder import MessageEncoder
from tests.dialects.scripts import says

TOKENS = [f"{number} " for number in range(20_000)]


def test_each_client_gets_all_of_it(page, agent, responses, model):
    prompt, text = model.script(says(*TOKENS)), "".join(TOKENS)
    assert page.ask(prompt).said[-1] == agent.ask(prompt).said[-1] == ("assistant", text)
    streamed = responses.create(input=prompt, stream=True)
    assert "".join(event.delta for event in streamed if event.type == "response.output_text.delta") == text


@pytest.mark.parametrize("make", [MessageEncoder, lambda session: RunEncoder(Run("t", "r"), [], session)])
def test_deltas_that_arrive_together_cause_one_repaint(make):
    encoder = make(Session())
    log = [events.Start("scripted"), *map(events.TextDelta, TOKENS)]
    encoder.apply([events.Record.of(number, event) for number, event in enumerate(log, 1)])
    assert encoder.take().count(b'"delta":') == 1
