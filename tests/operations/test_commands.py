"""`replay_session` as a process, beside a running server."""

import json
import subprocess
import sys
import threading

from tests.support.model_server import STOP
from tests.support.site import ROOT, Site

from .logs import page_of

AWKWARD = "上海 🎉 \x1b[31m\x9b\u2028\r\n"


def replaying(site, *args, **env):
    command = [sys.executable, ROOT / "manage.py", "replay_session", *args]
    return subprocess.Popen(command, env=site.env | env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_following_gives_the_frames_byte_for_byte(shared_server, database, model):
    server, gate = shared_server(database), threading.Event()
    session = server.client().create(model.script(["one ", gate, AWKWARD, STOP]))
    options = ["--format=sse", "--follow", "--verify"]
    with replaying(server.site, session, *options, PYTHONIOENCODING="ascii") as process:
        first = process.stdout.readline()
        gate.set()
        assert first + process.stdout.read() == server.client().get(f"/sessions/{session}/stream").content
        assert process.wait() == 0, process.stderr.read()


def test_an_export_plays_where_there_is_no_database(server, alice, model, staff_of, tmp_path):
    events = alice.finish(session := alice.create(model.script([AWKWARD, STOP])))
    (path := tmp_path / "log.jsonl").write_bytes(staff_of(server).get(page_of(session, "export/")).content)
    elsewhere = Site(tmp_path / "elsewhere", TOOLS=["not_installed_here"], MODEL="unreachable")
    lines = elsewhere.manage("replay_session", path, "--format=jsonl", "--verify").stdout.splitlines()
    assert [json.loads(line) for line in lines] == events
    refused = elsewhere.manage("replay_session", session, check=False)
    assert refused.returncode == 1
    assert refused.stderr.startswith("CommandError: Cannot read the database")


def test_a_closed_pipe_is_no_error(server, alice, model):
    alice.finish(session := alice.create(model.script(["line\n" * 100_000, STOP])))
    with replaying(server.site, session) as process:
        assert process.stdout.readline() == b"line\n"
        process.stdout.close()
        assert process.stderr.read() == b""
