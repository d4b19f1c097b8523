"""A reply that holds a whole conversation is made as it is read."""

import json

import psutil
import pytest

from tests.support.callers import send_raw
from tests.support.model_server import STOP

TURNS = 25
PROMPT = "好 " * 2**19  # 2 MiB
PATHS = ["/conversations/{}", "/ai-sdk/chat/{}/messages", "/ag-ui/{}/stream"]


@pytest.fixture(scope="module")
def large(build_site, model):
    """A server that has done nothing else, and the id of a conversation of 50 MiB."""
    site = build_site(**model.settings)
    server = site.serve()
    alice, session = server.client(), None
    for turn in range(TURNS):
        prompt = model.script([f"answer {turn}", STOP])
        alice.finish(session := alice.follow_up(session, prompt) if session else alice.create(prompt))
    site.sql(f"UPDATE sessions_app_session SET prompt = '{PROMPT}'")
    yield server, alice.snapshot(session)["conversationId"]
    site.close()


@pytest.mark.parametrize("path", PATHS)
def test_stalled_readers_hold_little(large, path):
    server, conversation = large
    memory = psutil.Process(server.process.pid).memory_info
    before = memory().rss
    stalled = [send_raw(server, f"GET {path.format(conversation)}".encode()) for _ in range(6)]
    assert all(b"\xe5\xa5\xbd" in reply.read(2**20) for reply in stalled)
    assert memory().rss - before < 150 * 2**20  # each would hold more than a third of this
    for reply in stalled:
        reply.close()


def test_each_reply_is_whole(large):
    server, conversation = large
    whole, messages, run = (server.client().get(path.format(conversation)) for path in PATHS)
    expected = [text for turn in range(TURNS) for text in (PROMPT, f"answer {turn}")]
    assert whole.json()["id"] == conversation
    assert [each[name] for each in whole.json()["sessions"] for name in ("prompt", "text")] == expected
    assert [message["parts"][-1]["text"] for message in messages.json()] == expected
    events = [json.loads(frame.removeprefix("data: ")) for frame in run.text.split("\n\n") if frame]
    assert [event["type"] for event in events] == ["RUN_STARTED", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]
    assert [message["content"] for message in events[1]["messages"]] == expected
