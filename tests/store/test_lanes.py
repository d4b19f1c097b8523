"""Threads that are shared fairly, and queries that stop when nobody waits for them."""

import asyncio
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.signals import connection_created

from sessions_app.errors import Unavailable
from sessions_app.store import db, lanes, sql
from sessions_app.store.connection import Connections, Job
from sessions_app.store.lanes import Lane, Share
from sessions_app.store.recycling import clean_connection
from sessions_app.store.sqlite import WriteTurns
from tests.support.waiting import wait_for

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n WHERE i < 0"


@pytest.mark.parametrize("seed", range(3))
def test_all_work_runs_and_no_share_is_passed(seed):
    chance, lane, lock = random.Random(seed), Lane("test", 6), threading.Lock()
    running, most = Counter(), Counter()

    def work(shares):
        with lock:
            running.update([*shares, "all"])
            most.update(running - most)
        time.sleep(0.001)
        with lock:
            running.subtract([*shares, "all"])

    sent = [(Share(chance.choice("abcde"), 2), Share(chance.randrange(2), 4)) for _ in range(200)]
    for future in [lane.executor(shares).submit(work, shares) for shares in sent]:
        future.result(30)
    assert most.pop("all") <= 6
    assert all(count <= share.threads for share, count in most.items())


def test_a_newcomer_does_not_queue_behind_a_crowd():
    lane, gate, order = Lane("test", 1), threading.Event(), []
    lane.submit(gate.wait)
    futures = [lane.executor((Share(name, 1),)).submit(order.append, name) for name in "aaaab"]
    gate.set()
    for future in futures:
        future.result(30)
    assert "".join(order) == "abaaa"


def test_idle_threads_end_but_for_one(monkeypatch):
    monkeypatch.setattr(lanes, "IDLE_SECONDS", 0.01)
    lane, together = Lane("idle", 3), threading.Barrier(3)
    for future in [lane.submit(together.wait) for _ in range(3)]:
        future.result(30)
    monkeypatch.undo()
    wait_for(lambda: sum(each.name == "unbroken-idle" for each in threading.enumerate()) == 1)
    assert lane.submit(int).result(30) == 0


def test_the_writer_goes_before_requests_which_go_in_order():
    turns, order = WriteTurns(), []

    def write(name):
        with turns.turn(first=name == "log"), turns.turn():
            order.append(name)

    with turns.turn():
        threads = [threading.Thread(target=write, args=[name]) for name in ("one", "two", "log")]
        for count, thread in enumerate(threads, 1):
            thread.start()
            wait_for(lambda count=count: len(turns._waiting) == count)
    for thread in threads:
        thread.join()
    assert order == ["log", "one", "two"]


@pytest.mark.parametrize("how", ["too late", "cancelled"])
async def test_a_query_that_was_given_up_on_stops(transactional_db, monkeypatch, how):
    began, ended = threading.Event(), threading.Event()

    def endless():
        began.set()
        try:
            sql.rows(ENDLESS)
        finally:
            ended.set()

    with monkeypatch.context() as patch:
        patch.setattr(db, "HUNG_SECONDS", 1 if how == "too late" else 60)
        reading = asyncio.create_task(db.read_long(endless))
        await asyncio.to_thread(began.wait, 30)
    if how == "cancelled":
        reading.cancel()
    with pytest.raises((Unavailable, asyncio.CancelledError)):
        await reading
    assert await asyncio.to_thread(ended.wait, 30)
    assert await db.read_long(sql.rows, "SELECT 1") == [(1,)]


def test_the_hosts_code_can_query_on_one_thread_after_another(transactional_db):
    def query():
        with clean_connection():
            return sql.rows("SELECT 1")

    for _ in range(3):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(query).result() == [(1,)]


async def test_a_storage_that_hangs_leaves_a_thread_for_histories(transactional_db):
    back = threading.Event()
    reads = [asyncio.create_task(db.read_files_patiently(back.wait)) for _ in range(5)]
    await asyncio.sleep(0)
    try:
        assert await db.read_long(sql.rows, "SELECT 1") == [(1,)]
    finally:
        back.set()
        await asyncio.gather(*reads)


async def test_our_threads_use_no_pool(transactional_db):
    assert await db.read(lambda: getattr(connections[DEFAULT_DB_ALIAS], "pool", None)) is None


@pytest.mark.django_db(transaction=True)
def test_a_wrapper_that_a_host_adds_to_each_new_connection_stays_and_a_jobs_own_goes():
    seen, lender = [], Connections()

    def note(execute, statement, *rest):
        seen.append(statement)
        return execute(statement, *rest)

    def add_wrapper(connection, **_):
        connection.execute_wrappers.append(note)

    def two_jobs():
        for statement in ("SELECT 1", "SELECT 2"):
            Job(lender).run(partial(sql.rows, statement))
        with lender.lent() as database:
            database.close()
            return database.execute_wrappers

    connection_created.connect(add_wrapper)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(two_jobs).result() == [note]
    finally:
        connection_created.disconnect(add_wrapper)
    assert {"SELECT 1", "SELECT 2"} <= set(seen)
