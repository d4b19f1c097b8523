"""Frames, pings and cursors."""

import contextlib
import threading

import psutil
import pytest

from tests.support.callers import refusal, send_raw
from tests.support.client import fold
from tests.support.model_server import DONE, STOP, chunk
from tests.support.waiting import wait_for

PING = b"event: ping\ndata: {}\n\n"
USAGE = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}


@pytest.fixture
def alice(alice_on_each_database):
    return alice_on_each_database


def read(client, session, after=None, last=None):
    return client.get(
        f"/sessions/{session}/stream",
        params={} if after is None else {"after": after},
        headers={} if last is None else {"Last-Event-ID": last},
    )


def three_events(client, model, text="Hello."):
    return client.answer(client.create(model.script([text, STOP, USAGE, DONE])))["id"]


def test_frames_byte_for_byte(alice, model):
    reply = read(alice, three_events(alice, model, '上海 18°C🎉\r\n\ndata: "x"\0'))
    assert reply.content.decode() == (
        'id: 1\nevent: ai\ndata: {"id":"1","type":"start","model":"scripted"}\n\n'
        'id: 2\nevent: ai\ndata: {"id":"2","type":"text_delta",'
        '"delta":"上海 18°C🎉\\r\\n\\ndata: \\"x\\"\ufffd"}\n\n'
        'id: 3\nevent: ai\ndata: {"id":"3","type":"done","finishReason":"stop",'
        '"usage":{"inputTokens":3,"outputTokens":4}}\n\n'
    )
    headers = [reply.headers[name] for name in ("Content-Type", "Cache-Control", "X-Accel-Buffering")]
    assert headers == ["text/event-stream", "no-cache, no-transform", "no"]


def test_the_cursor_is_the_larger_of_the_two(alice, model):
    session = three_events(alice, model)
    frames = read(alice, session).content.split(b"\n\n")
    cases = [("0", None, 0), ("1", None, 1), (None, "2", 2), ("1", "2", 2), ("2", "1", 2), ("1", "", 1)]
    for after, last, cursor in [*cases, ("0" * 5000 + "2", None, 2)]:
        assert read(alice, session, after, last).content.split(b"\n\n") == frames[cursor:]
    for after, last in [("3", None), (None, "3"), ("1", "3")]:
        reply = read(alice, session, after, last)
        assert (reply.status_code, reply.content) == (204, b"")


def test_a_cursor_that_is_not_a_whole_number_is_named(alice, model):
    session = three_events(alice, model)
    for bad in ("-1", "+1", "1.0", "1e0", "0x1", "1_0", "1 2", "abc", "NaN", "²", "１"):
        replies = {"after": read(alice, session, bad), "Last-Event-ID": read(alice, session, 1, bad.encode())}
        for name, reply in replies.items():
            assert refusal(reply) == (400, "bad_cursor"), bad
            assert reply.json()["error"] == f"{name} must be a whole number."
    assert refusal(read(alice, session, "")) == refusal(read(alice, session, "1\0")) == (400, "bad_cursor")


def test_a_cursor_beyond_the_log_is_a_conflict(alice, model, hanging):
    for session in (three_events(alice, model), hanging(alice)):
        for far in ("4", str(2**31), str(2**64), "9" * 5000):
            assert refusal(read(alice, session, far)) == (409, "cursor_ahead")
            assert refusal(read(alice, session, "0", far)) == (409, "cursor_ahead")


def test_a_pruned_log_is_gone_but_its_snapshot_answers(shared_server, database, alice, model):
    session = three_events(alice, model)
    before, site, key = alice.snapshot(session), shared_server(database).site, session.replace("-", "")
    site.sql(f"UPDATE sessions_app_session SET pruned = true WHERE id = '{key}'")
    site.sql(f"DELETE FROM sessions_app_event WHERE session_id = '{key}'")
    assert [refusal(read(alice, session, after)) for after in (0, 3, 9)] == [(410, "pruned")] * 3
    assert alice.snapshot(session) == before


def test_a_stream_at_the_end_of_a_quiet_log_opens_before_its_first_ping(alice, hanging):
    session = hanging(alice)
    with alice.stream("GET", f"/sessions/{session}/stream?after=2") as reply:
        alice.cancel(session)
        assert reply.read().startswith(b'id: 3\nevent: ai\ndata: {"id":"3","type":"cancelled"')


def test_a_quiet_stream_is_pinged_on_either_worker(pair, hanging):
    session = hanging(pair[0])
    for client in pair:
        with client.stream("GET", f"/sessions/{session}/stream?after=2") as reply:
            assert next(reply.iter_bytes(len(PING) * 2)) == PING * 2


def test_a_snapshot_and_what_follows_it_make_the_whole_answer(alice, model):
    gate = threading.Event()
    session = alice.create(model.script([chunk({"reasoning_content": "hm"}), "one ", gate, "two", STOP]))
    before = alice.until(session, "text_delta")
    snapshot = alice.snapshot(session)
    gate.set()
    assert snapshot.items() >= fold(before).items()
    assert [(part["type"], part["firstEventId"]) for part in snapshot["parts"]] == [
        ("reasoning", "2"),
        ("text", "3"),
    ]
    assert before + list(alice.events(session, snapshot["lastEventId"])) == alice.finish(session)


def test_open_streams_hold_no_thread_and_no_connection(shared_server, database, alice, hanging):
    server, session = shared_server(database), hanging(alice)
    process = psutil.Process(server.process.pid)
    assert not process.children(), "the worker is not the process that is measured"
    threads, files = process.num_threads(), process.num_fds()
    with contextlib.ExitStack() as stack:
        line = f"GET /sessions/{session}/stream".encode()
        replies = [stack.enter_context(send_raw(server, line)) for _ in range(200)]
        assert process.num_fds() > 200
        assert process.num_threads() < threads + 10  # the fixed pools may still be filling
        if database == "postgres":
            count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            assert server.site.sql(count)[0][0] < 20
        else:
            assert sum(file.path.endswith(".sqlite3-wal") for file in process.open_files()) < 20
        alice.cancel(session)
        assert {reply.read() for reply in replies} == {read(alice, session).content}
    wait_for(lambda: process.num_fds() < files + 50)
