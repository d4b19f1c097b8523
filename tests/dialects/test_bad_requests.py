"""Requests that no real client sends."""

import copy
import json
import uuid

import pytest

from sessions_app.errors import Refusal
from sessions_app.web.dialects.requests import front_end_of
from tests.dialects import scripts
from tests.dialects.raw import AG_UI, CHAT, RESPONSES, answer_id, body_for


def damaged(body):
    """The body with each of its values, at any depth, replaced in turn by each wrong one."""
    for key in list(body) if isinstance(body, dict) else range(len(body)):
        inner = damaged(body[key]) if isinstance(body[key], dict | list) else []
        for wrong in [None, 10**30, "", "\0\ud800", "x" * 300, [[]], {"a": None}, *inner]:
            changed = copy.copy(body)
            changed[key] = wrong
            yield changed


def test_no_body_gives_a_500(server, model, alice):
    answer = answer_id(alice.post(CHAT, json=body_for(CHAT, scripts.with_refunds(model), "bad")))
    part = {
        "type": "tool-refund",
        "toolCallId": "c",
        "state": "approval-responded",
        "approval": {"approved": True, "reason": "r"},
    }
    resume = [{"interruptId": "c", "status": "resolved", "payload": {"approved": True}}]
    decision = {"type": "mcp_approval_response", "approval_request_id": "c", "approve": True}
    previous = {"previous_response_id": f"resp_{uuid.UUID(answer).hex}"}
    tool = {"name": "t", "parameters": {}}
    file = {"type": "file", "url": "data:,a", "source": {"type": "url", "value": "/files/a"}}
    bodies = [
        (CHAT, {"id": "bad", "tools": {"t": tool}, "message": {"id": "m", "role": "user", "parts": [file]}}),
        (CHAT, {"id": "bad", "trigger": "regenerate-message", "messageId": "none", "system": "s"}),
        (
            AG_UI,
            {
                "threadId": "bad",
                "runId": "r",
                "tools": [tool],
                "messages": [
                    {"id": "t", "role": "tool", "toolCallId": "c", "content": "a"},
                    {"id": "m", "role": "user", "content": [file]},
                ],
            },
        ),
        (
            RESPONSES,
            {
                "tools": [{"type": "function", **tool}],
                "input": [
                    {"type": "function_call", "id": f"fc_{uuid.UUID(answer).hex}_c", "call_id": "c"},
                    {"type": "function_call_output", "call_id": "c", "output": "a"},
                    {"role": "user", "content": [{"type": "input_file", "file_data": "?"}]},
                ],
            },
        ),
        (
            CHAT,
            {
                "id": "bad",
                "messageId": answer,
                "messages": [{"id": answer, "role": "assistant", "parts": [part]}],
            },
        ),
        (
            AG_UI,
            {"threadId": "bad", "runId": "r", "resume": resume, "messages": [{"id": answer, "role": "tool"}]},
        ),
        (RESPONSES, {**previous, "input": [decision]}),
        (CHAT, {**body_for(CHAT, "hi", "bad"), "trigger": "submit-message", "model": "scripted"}),
        (AG_UI, {**body_for(AG_UI, "hi", "bad"), "forwardedProps": {"model": "scripted"}, "state": {}}),
        (
            RESPONSES,
            {**previous, "input": [{"role": "user", "content": [{"type": "input_text", "text": "hi"}]}]},
        ),
    ]
    for path, body in bodies:
        raw = ["", "{", "[]", "null", "[" * 10**5, *map(json.dumps, damaged(body))]
        for content in [b"\xff", *raw]:
            reply = alice.post(path, content=content)
            assert reply.status_code in (200, 400, 404, 415), (path, content[:500], reply.text)
    assert "Traceback" not in server.output


def test_no_address_gives_a_500(alice):
    response = alice.post(RESPONSES, json={"input": "hi"}).json()["id"]
    for name in ("%00", "%ff", "x" * 300, f"{response}_1", f"{response}_{'9' * 10}"):
        for url in (f"{CHAT}/{name}/stream", f"{CHAT}/{name}/messages", f"{AG_UI}/{name}/stream?runId=%00"):
            assert alice.get(url).status_code in (200, 204, 400), url
        assert alice.get(f"{RESPONSES}/{name}").status_code == 404
    assert alice.get(f"{RESPONSES}/{response}?stream=true&starting_after=x").status_code == 400


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_system_messages_are_refused_by_default(alice, path):
    reply = alice.post(path, json=body_for(path, "hi", earlier=[("s", "system")]))
    assert (reply.status_code, "`allow_front_end_instructions`" in reply.text) == (400, True)


@pytest.mark.parametrize("path", [CHAT, AG_UI])
def test_a_history_that_the_server_does_not_know_is_refused(alice, model, path):
    earlier = [("question", "user"), ("made-up", "assistant")]
    reply = alice.post(path, json=body_for(path, prompt := model.script(["A"]), prompt, earlier))
    assert (reply.status_code, "made-up" in reply.text, model.requests[prompt]) == (400, True, [])


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ([{"name": "two words"}], "$[0].name"),
        ([{"name": "ask_user"}], "ask_user is taken"),
        ([{"name": "twin"}] * 2, "twin is taken"),
        ([{"name": f"tool{n}"} for n in range(129)], "at most 128"),
        ([{"name": "deep", "parameters": json.loads('{"a":' * 40 + "1" + "}" * 40)}], "32 levels"),
        ([{"name": "long", "description": "x" * 2**18}], "262,144 bytes"),
    ],
)
def test_wrong_front_end_tools_are_refused_with_the_cause(tools, said):
    with pytest.raises(Refusal) as refused:
        front_end_of(tools, [])
    assert said in refused.value.message
