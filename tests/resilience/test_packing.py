"""Workers that are killed while they pack lose nothing."""

import random
import subprocess
import sys
import time

import pytest

from tests.support.waiting import wait_for

PACKER = """
import django; django.setup()
from sessions_app.store import packing
packing.SESSIONS_AT_ONCE, packing.ROWS_AT_ONCE = 2, 500
for _ in packing.pack_ended():
    print(flush=True)
"""
EXPORTS = """
import django, hashlib; django.setup()
from sessions_app.models import Session
from sessions_app.store import log_file
for session in Session.objects.order_by("id").values_list("id", flat=True):
    print(hashlib.sha256("".join(log_file.lines(session)).encode()).hexdigest())
"""


def count(site, table):
    return site.sql(f"SELECT count(*) FROM sessions_app_{table}")[0][0]


@pytest.mark.slow
def test_kill_9_while_two_pack(make_site, database):
    site, chance = make_site(database), random.Random(1)
    site.python("-m", "tests.support.bulk", 60, "--long-log", 20_000)
    site.sql("UPDATE sessions_app_session SET ended_at = '2020-01-01 00:00:00' WHERE prompt = 'the long log'")
    before, events = site.python("-c", EXPORTS).stdout, count(site, "event")
    for _ in range(2):
        command = [sys.executable, "-c", PACKER]
        for packer in [subprocess.Popen(command, env=site.env, stdout=subprocess.PIPE) for _ in range(2)]:
            with packer:
                packer.stdout.read(chance.randint(1, 4))
                time.sleep(chance.random() / 100)  # somewhere in the next step
                packer.kill()
    assert count(site, "event") < events
    assert site.python("-c", EXPORTS).stdout == before

    site.serve()
    wait_for(lambda: count(site, "session WHERE NOT packed") == 0, 90)
    assert (count(site, "event"), count(site, "searchentry WHERE number > 0 AND piece = 0")) == (0, 61)
    assert site.python("-c", EXPORTS).stdout == before
    unused = "SELECT pg_relation_size('sessions_app_event')" if site.database_url else "PRAGMA freelist_count"
    wait_for(lambda: site.sql(unused) == [(0,)], what="the space to be given back")
