"""Requests and replies of the three protocols, without a client."""

import json

CHAT, AG_UI, RESPONSES = "/ai-sdk/chat", "/ag-ui", "/v1/responses"


def body_for(path, prompt, chat_id="chat", earlier=()):
    """`earlier` is the id and role of each message before the prompt."""
    if path == RESPONSES:
        return {"input": prompt, "stream": True}
    messages = [{"id": id, "role": role} for id, role in [*earlier, (prompt[:99], "user")]]
    if path == CHAT:
        return {
            "id": chat_id,
            "messages": [{**each, "parts": [{"type": "text", "text": prompt}]} for each in messages],
        }
    return {
        "threadId": chat_id,
        "runId": "run",
        "messages": [{**each, "content": prompt} for each in messages],
    }


def frames(reply):
    assert reply.status_code == 200, reply.text
    return [json.loads(line[6:]) for line in reply.text.split("\n") if line.startswith("data: {")]


def answer_id(reply):
    return next(frame["messageId"] for frame in frames(reply) if "messageId" in frame)


def hang_up_on(client, path, body):
    with client.stream("POST", path, json=body) as reply:
        assert reply.status_code == 200
