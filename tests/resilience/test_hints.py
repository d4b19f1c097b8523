"""Redis makes workers prompt; without it they poll, and when idle they leave the database alone."""

import re
import threading
import time

import pytest

from sessions_app.runtime.housekeeping import ROUND_SECONDS
from tests.resilience.support import Reader
from tests.support.model_server import SILENCE, STOP
from tests.support.services import Redis
from tests.support.waiting import wait_for

# A worker that never polls learns of another's work through hints alone.
NEVER_POLLS = """
import django.core.management
django.setup()
from sessions_app.runtime import follow, attempts
follow.POLL_SECONDS = attempts.BUSY_POLL_SECONDS = attempts.IDLE_POLL_SECONDS = 600
django.core.management.execute_from_command_line()
"""


@pytest.fixture
def redis():
    server = Redis()
    yield server
    server.stop()


def read_and_stop_across(first, second, model):
    gate = threading.Event()
    reader = Reader(first.client().create(model.script(["one ", gate, "two", SILENCE])), second)
    reader.sees("one ")
    gate.set()
    second.client().cancel(reader.sees("two").session)
    assert reader.finish(first)[-1]["type"] == "cancelled"


def test_hints_alone_suffice_and_come_back_after_redis_restarts(make_site, model, redis):
    site = make_site(**model.settings, env={"REDIS_URL": redis.url})
    command = ["-c", NEVER_POLLS, "serve", "--port", "{port}"]
    first, second = site.serve(command=command), site.serve(command=command)
    for _ in range(2):
        wait_for(lambda: redis.subscribers() == 2)
        read_and_stop_across(first, second, model)
        redis.stop()
        redis.start()
    assert "Traceback" not in first.output + second.output


@pytest.mark.slow
def test_workers_start_and_work_while_redis_is_down_and_say_so_once(make_site, model, redis):
    redis.stop()
    site = make_site(**model.settings, env={"REDIS_URL": redis.url})
    first, second = site.serve(), site.serve()
    read_and_stop_across(first, second, model)
    redis.start()
    wait_for(lambda: redis.subscribers() == 2)
    redis.stop()
    read_and_stop_across(first, second, model)
    assert second.client().answer(first.client().create(model.script([1.5, "ok", STOP])))["text"] == "ok"
    reports = re.findall("channel layer is (unavailable|back)", first.output)
    assert reports == ["unavailable", "back", "unavailable"]
    assert "Traceback" not in first.output + second.output


COUNTS_QUERIES = """
import django.core.management
django.setup()
from django.db.backends.signals import connection_created

def count(execute, *query):
    print("query", flush=True)
    return execute(*query)

connection_created.connect(lambda connection, **_: connection.execute_wrappers.append(count), weak=False)
django.core.management.execute_from_command_line()
"""


@pytest.mark.slow
def test_an_idle_worker_barely_touches_the_database(make_site):
    server = make_site().serve(command=["-c", COUNTS_QUERIES, "serve", "--port", "{port}"])

    def queries_seldom():
        began, before = time.monotonic(), server.output.count("query")
        time.sleep(ROUND_SECONDS)  # housekeeping comes in bursts, so only a whole round shows the rate
        return 0 < server.output.count("query") - before <= 4 * (time.monotonic() - began)

    assert wait_for(queries_seldom, 60)  # once start-up's own work is over
