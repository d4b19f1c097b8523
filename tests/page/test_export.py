"""Exports of a large conversation, from a real server."""

import io
import json
import zipfile

import psutil
import pytest

from tests.operations.logs import SESSIONS
from tests.support.client import Client
from tests.support.waiting import wait_for

FILL = """
from tests.operations.logs import *
owner = User.objects.get(username="alice")
conversation = Conversation.objects.create(owner=owner, title="नमस्ते दुनिया")
for _ in range(30):
    last = ended(saying("`" * 150_000 + " `"), owner, "x" * 3_000_000, conversation=conversation)
for earlier, later in zip(sessions := list(conversation.sessions.order_by("number")), sessions[1:]):
    Session.objects.filter(id=later.id).update(parent=earlier)
print(conversation.id)
"""


@pytest.mark.slow
def test_stalled_downloads_of_90_mb_cost_little_memory_and_arrive_whole(make_site, database):
    site = make_site(database)
    conversation = site.manage("shell", "-c", FILL).stdout.split()[-1]
    server = site.serve()
    process = psutil.Process(server.process.pid)
    with Client(server.url) as alice, Client(server.url) as admin:
        alice.sign_in("alice"), admin.sign_in("admin")
        everything = {"action": "export", "select_across": 1, "index": 0, "_selected_action": conversation}
        before = process.memory_info().rss
        with (
            alice.stream("GET", f"/c/{conversation}/export.md") as markdown,
            alice.stream("GET", f"/c/{conversation}/export.json") as whole,
        ):
            wait_for(lambda: process.cpu_percent(0.5) < 10)
            assert process.memory_info().rss - before < 80 * 2**20
            assert server.client("bob").answer(server.client("bob").create("hi"))["phase"] == "completed"
            assert markdown.read().count(b"\n## You\n") == 30
            assert [len(each["prompt"]) for each in json.loads(whole.read())["sessions"]] == [3_000_000] * 30
        assert (
            "%E0%A4%A8%E0%A4%AE%E0%A4%B8%E0%A5%8D%E0%A4%A4%E0%A5%87%20"
            in whole.headers["Content-Disposition"]
        )
        with zipfile.ZipFile(io.BytesIO(admin.post(SESSIONS, data=everything).content)) as archive:
            assert (len(archive.namelist()), archive.testzip()) == (31, None)
    assert "Traceback" not in server.output
