"""What goes wrong. Each fault mends itself, and only touches processes that the run started."""

import contextlib
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.resilience.support import health, sqlite_locked
from tests.support.waiting import wait_for

LEASE_SECONDS = 2
LONGEST_CALM_SECONDS = 15


class Faults:
    def __init__(self, chance, site, postgres, redis):
        self.done = Counter()
        self.been_through_all = threading.Event()
        self._chance, self._site, self._postgres, self._redis = chance, site, postgres, redis

    def strike_until(self, over, progress, only=()):
        """Deal the faults like cards, so that each comes up; two may overlap, but not on one target.

        Each waits for `progress()` to grow by one, so that a slow machine is not struck to a standstill.
        """
        servers, chance = self._site.servers, self._chance
        deck = [
            *[(fault, servers) for fault in (self.kill, self.freeze, self.long_freeze, self.sigterm)],
            (self.redis_restart, [self._redis]),
            *[(fault, [self._postgres]) for fault in self._database_faults()],
        ]
        deck = [card for card in deck if not only or card[0].__name__ in only]
        busy, room = {}, threading.Semaphore(2)
        with ThreadPoolExecutor(2) as threads:
            while not over.is_set():
                for fault, targets in chance.sample(deck, len(deck)):
                    target, share = chance.choice(targets), chance.random()
                    goal, latest = progress() + 1, time.monotonic() + LONGEST_CALM_SECONDS
                    over.wait(chance.uniform(0.3, 1.5))
                    while progress() < goal and time.monotonic() < latest and not over.wait(0.1):
                        pass
                    if over.is_set():
                        break
                    if target in busy:
                        busy[target].result()
                    room.acquire()
                    busy[target] = threads.submit(fault, target, share)
                    busy[target].add_done_callback(lambda _: room.release())
                    self.done[fault.__name__.replace("_", " ")] += 1
                self.been_through_all.set()
        for strike in busy.values():
            strike.result()

    def _database_faults(self):
        if self._postgres:
            return [self.database_restart, self.database_crash, self.database_connections_cut]
        return [self.database_locked]

    def kill(self, server, share):
        server.kill()
        time.sleep(share)
        _start(server)

    def sigterm(self, server, share):
        server.signal(signal.SIGTERM)
        assert server.process.wait(60) == 0, server.output
        _start(server)

    def freeze(self, server, share):
        """For up to a lease: the worker may or may not lose it."""
        _freeze(server, share * LEASE_SECONDS)

    def long_freeze(self, server, share):
        _freeze(server, (2 + share) * LEASE_SECONDS)

    def redis_restart(self, redis, share):
        redis.stop()
        time.sleep(2 * share)
        redis.start()

    def database_restart(self, postgres, share):
        with postgres.stopped():
            time.sleep(1.5 * share * LEASE_SECONDS)

    def database_crash(self, postgres, share):
        with postgres.stopped(crash=True):
            time.sleep(share)

    def database_connections_cut(self, postgres, share):
        others = "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        for _ in range(5):
            with contextlib.suppress(psycopg.OperationalError):
                postgres.execute(f"SELECT pg_terminate_backend(pid) FROM {others}")
            time.sleep(share / 5)

    def database_locked(self, _, share):
        with sqlite_locked(self._site):
            time.sleep(3 * share * LEASE_SECONDS)


def _freeze(server, seconds):
    server.signal(signal.SIGSTOP)
    time.sleep(seconds)
    server.signal(signal.SIGCONT)


def _start(server):
    def serving():
        if server.process.poll() is not None:  # it met the database's restart; systemd would try again too
            server.start(wait=False)
        return health(server) == 200

    wait_for(serving, 120, "a restarted worker")
