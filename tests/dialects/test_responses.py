"""The real `openai` client, which checks every reply and event against the API's types."""

import openai
import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from sessions_app.web.dialects.responses.fields import FIXED, IGNORED, Create
from tests.dialects import scripts
from tests.dialects.scripts import held, history, says
from tests.support.manual import examples
from tests.support.model_server import call
from tests.support.seed import token_of
from tests.support.waiting import wait_for


def dumped(events):
    return [event.to_dict() for event in events]


def until_text(stream):
    seen = []
    while not seen or seen[-1].type != "response.output_text.delta":
        seen.append(next(stream))
    return seen


def decisions(response, *verdicts):
    asked = [item for item in response.output if item.type == "mcp_approval_request"]
    return [
        {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": approve}
        for item, approve in zip(asked, verdicts, strict=False)
    ]


def test_the_manuals_example(server, capsys):
    example, _ = examples("front-ends.md")
    exec(example, {"SITE": server.url, "TOKEN": token_of("alice")})
    printed = capsys.readouterr().out
    assert printed.endswith("needs your approval.Done. The report is on its way.\ncancelled\n")


def test_text_reasoning_and_tools(responses, model):
    with responses.stream(model="scripted", input=scripts.with_tool(model), background=True) as stream:
        final = stream.get_final_response()
    reasoning, _, call, _ = final.output
    assert (final.status, final.output_text) == ("completed", "Adding.It is 3 好🎉")
    assert (reasoning.content[0].text, final.usage.total_tokens) == ("Hm.", 24)
    assert (call.type, call.name, call.arguments, call.output) == ("mcp_call", "add", '{"a":1,"b":2}', "3")
    assert responses.retrieve(final.id).output_text == final.output_text


def test_polling_shows_the_text_so_far(responses, model):
    prompt, gate = held(model)
    created = responses.create(input=prompt, background=True)
    wait_for(lambda: responses.retrieve(created.id).output_text == "One ")
    assert (created.status, responses.retrieve(created.id).status) == ("in_progress", "in_progress")
    gate.set()
    wait_for(lambda: responses.retrieve(created.id).status == "completed")
    assert responses.retrieve(created.id).output_text == "One two"


def test_resuming_after_any_event_gives_exactly_the_rest(responses, model):
    prompt, gate = held(model)
    with responses.create(input=prompt, background=True, stream=True) as stream:
        events = until_text(stream)
    response_id = events[0].response.id
    rest = responses.retrieve(response_id, stream=True, starting_after=events[-1].sequence_number)
    gate.set()
    events += rest
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].response.output_text == "One two"
    for cursor in range(len(events)):
        replay = responses.retrieve(response_id, stream=True, starting_after=cursor)
        assert dumped(replay) == dumped(events[cursor + 1 :])
    with responses.stream(response_id=response_id, starting_after=3) as stream:
        assert stream.get_final_response().output_text == "One two"


def test_an_approval_ends_one_response_and_its_decision_begins_the_next(responses, model):
    first = list(responses.create(input=scripts.with_refunds(model), background=True, stream=True))
    asking = first[-1].response
    assert [item.type for item in asking.output] == ["message", "mcp_call", *["mcp_approval_request"] * 2]
    with pytest.raises(openai.BadRequestError, match="for each of these"):
        responses.create(previous_response_id=asking.id, input=decisions(asking, True))

    decide = {"previous_response_id": asking.id, "input": decisions(asking, True, False), "stream": True}
    second = list(responses.create(**decide))
    final = second[-1].response
    assert [item.status for item in final.output] == ["completed", "failed", "completed"]
    assert (final.output[0].output, final.output_text) == ("Refunded 1.", "Done.")
    assert final.previous_response_id == asking.id != final.id

    assert dumped(responses.create(**decide)) == dumped(second)
    for events in (first, second):
        assert dumped(responses.retrieve(events[0].response.id, stream=True)) == dumped(events)
        assert responses.retrieve(events[0].response.id) == events[-1].response
    with pytest.raises(openai.ConflictError, match="already denied"):
        responses.create(previous_response_id=asking.id, input=decisions(asking, True, True))
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(f"{asking.id}_2")


def test_an_error_keeps_its_text(responses, model):
    last = list(responses.create(input=scripts.failing(model), background=True, stream=True))[-1]
    assert (last.type, last.response.status, last.response.output_text) == (
        "response.failed",
        "failed",
        "Half",
    )
    assert "The model is busy." in last.response.error.message


def test_a_cut_off_answer_says_so(responses, model):
    response = responses.create(input=scripts.cut_off(model))
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_cancel_reaches_the_model_and_every_reader(responses, model):
    prompt, _ = held(model)
    stream = responses.create(input=prompt, background=True, stream=True)
    response_id = until_text(stream)[0].response.id
    responses.cancel(response_id)
    for events in (stream, responses.retrieve(response_id, stream=True)):
        assert [(each.type, each.response.status) for each in list(events)[-2:]] == [
            ("response.incomplete", "cancelled"),
            ("response.completed", "cancelled"),
        ]
    with responses.stream(response_id=response_id) as replay:
        assert replay.get_final_response().status == "cancelled"
    assert responses.cancel(response_id).output_text == "One "
    wait_for(model.requests[prompt][0].hung_up.is_set)


def test_cancelling_beside_an_undecided_call_is_no_request_for_approval(responses, model, tmp_path):
    linger = call("linger", {"mark": str(running := tmp_path / "running")})
    prompt = model.script(scripts.calls(linger, call("refund", {"order": 1}, "b", 1)))
    response_id = responses.create(input=prompt, background=True).id
    wait_for(running.exists)  # a call that is stopped before its start is closed first
    responses.cancel(response_id)
    assert list(responses.retrieve(response_id, stream=True))[-1].response.status == "cancelled"


def test_follow_ups_branch_from_the_previous_response(responses, model):
    root = responses.create(input=(first := model.script(says("A"))))
    for _ in range(2):
        prompt = model.script(says("B"))
        message = {"role": "user", "content": [{"type": "input_text", "text": prompt}]}
        assert responses.create(input=[message], previous_response_id=root.id).previous_response_id == root.id
        assert history(model, prompt) == [first, "A", prompt]


def test_an_idempotency_key_gives_one_answer(responses, model):
    prompt = model.script(says("A"))
    first, again = (
        responses.create(input=prompt, extra_headers={"Idempotency-Key": prompt}) for _ in range(2)
    )
    assert (again, len(model.requests[prompt])) == (first, 1)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"instructions": "Be brief."}, "`instructions`"),
        ({"temperature": 0}, "`temperature`"),
        ({"store": False}, "`store`"),
        ({"tools": [{"type": "web_search"}]}, "`tools`"),
        ({"text": {"format": {"type": "json_object"}}}, "`text`"),
        ({"model": "another"}, "Choose from: scripted, demo"),
        ({"input": [{"role": role, "content": "a"} for role in ("developer", "user")]}, "system message"),
        ({"input": [{"role": role, "content": "a"} for role in ("assistant", "user")]}, "did not give"),
        ({"input": [{"role": "assistant", "content": "a"}]}, "must end with"),
        ({"tools": [{"type": "function", "name": "own"}]}, "`allow_front_end_tools`"),
        ({"input": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "`input_audio`"),
        ({"input": " "}, "prompt is required"),
    ],
)
def test_what_would_change_the_answer_is_refused(responses, fields, named):
    with pytest.raises(openai.BadRequestError) as refused:
        responses.create(**{"input": "hi", **fields})
    assert named in refused.value.body["message"]


def test_defaults_and_labels_are_accepted(responses):
    harmless = {
        "store": True,
        "tools": [],
        "tool_choice": "auto",
        "metadata": {"a": "b"},
        "temperature": None,
    }
    assert responses.create(input="hi", **harmless).status == "completed"


def test_no_field_of_the_api_is_taken_for_the_assistants_data():
    assert ResponseCreateParamsStreaming.__annotations__.keys() <= {
        *FIXED,
        *IGNORED,
        *Create.__struct_fields__,
    }
