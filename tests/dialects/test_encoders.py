"""What the random logs leave out: the queue, damage, and resuming a long response."""

import json

import pytest

from sessions_app.models import Session
from sessions_app.protocol.answer import Answer
from sessions_app.protocol.events import Done, Record, Resumed, Start, TextDelta, ToolApproval
from sessions_app.protocol.phases import Phase
from sessions_app.store import log
from sessions_app.store.access import Caller
from sessions_app.web.dialects.ag_ui.encoder import Run, RunEncoder
from sessions_app.web.dialects.ai_sdk.encoder import MessageEncoder
from sessions_app.web.dialects.responses import stored
from sessions_app.web.dialects.responses.encoder import ResponseEncoder, id_of
from tests.operations.logs import live

ENCODERS = [MessageEncoder, lambda *args: RunEncoder(Run("thread", "run"), [], *args), ResponseEncoder]


def said(encoder, *events):
    encoder.begin()
    encoder.apply([Record.of(number, event) for number, event in enumerate(events, encoder.cursor + 1)])
    return encoder.take().decode()


@pytest.mark.parametrize("make", ENCODERS)
@pytest.mark.parametrize("joined", [False, True])
def test_a_queued_answer_says_so_until_it_begins(make, joined):
    encoder = make(Session(phase="queued"), Answer(Phase.QUEUED, "1", "1") if joined else None)
    assert '"queued"' in said(encoder, *([] if joined else [Start("model")]))
    assert '"queued"' not in said(encoder, TextDelta("Hi"))
    assert encoder.phase == "streaming"
    said(encoder, ToolApproval("call", "tool", {}))
    assert encoder.waiting


@pytest.mark.parametrize("make", ENCODERS)
def test_a_resumption_leaves_the_text_in_one_part(make):
    lines = said(
        make(Session()), Start("model"), TextDelta("One "), Resumed(), TextDelta("two"), Done("stop")
    )
    frames = [json.loads(line[6:]) for line in lines.split("\n") if line.startswith("data: {")]
    deltas = [each for each in frames if "delta" in each]
    assert [each["delta"] for each in deltas] == ["One ", "two"]
    assert len({each.get("id") or each.get("messageId") or each["item_id"] for each in deltas}) == 1
    assert frames[-1]["type"] in ("finish", "RUN_FINISHED", "response.completed")
    assert '"resumptions":1' in lines


@pytest.mark.parametrize("make", ENCODERS)
def test_a_damaged_log_ends_in_an_error_after_its_readable_text(make):
    lines = said(make(Session()), Start("model"), TextDelta("Kept"), TextDelta(""))
    assert lines.index("Kept") < lines.index("damaged_log")


def test_readers_who_resume_a_long_response_share_the_replay(db, django_user_model, monkeypatch):
    user = django_user_model.objects.create(username="ann")
    session = live(*(TextDelta(f"{n} ") for n in range(3000)), owner=user)
    records = [entry.record for entry in log.entries(session.id)]

    def resumed(starting_after):
        encoder = stored.to_stream(Caller(user), id_of(session.id), starting_after)
        skipped = encoder.cursor
        encoder.begin()
        encoder.apply(records[skipped:])
        return skipped, encoder.take().split(b"\n\n")

    _, whole = resumed(-1)
    assert [resumed(n) for n in (2900, 2500, 1500)] == [
        (2001, whole[2901:]),
        (2001, whole[2501:]),
        (0, whole[1501:]),
    ]
    text = stored.so_far(Caller(user), id_of(session.id)).response()["output"][0]["content"][0]["text"]
    assert text == log.answer_of(session).text
