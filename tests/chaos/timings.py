"""How long a takeover takes, and how far behind a reader on another worker is, with default settings."""

import contextlib
import os
import random
import signal
import statistics
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.resilience.support import Reader, freeze, holder, on_host, workers
from tests.support.model_server import SILENCE, STOP, ModelServer
from tests.support.services import Postgres, Redis
from tests.support.site import Site
from tests.support.waiting import wait_for

TRIES = 6


@contextlib.contextmanager
def site_on(model, database_url="", redis_url=""):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder, database_url, {"REDIS_URL": redis_url}, **model.settings, DRAIN_SECONDS=0)
        with contextlib.closing(site):
            yield site.seed()


def takeover(model, first, second, strike):
    """Seconds from the strike until the lease has ended, and until a reader has the new worker's text."""
    site = first.site
    wait_for(lambda: len(workers(site)) == 2, 60)
    reader = Reader(first.client().create(model.script(["old", SILENCE], ["new", STOP])), second).sees("old")
    time.sleep(random.uniform(3, 5.5))  # anywhere between two heartbeats
    victim, began = holder(site, reader.session), time.monotonic()
    strike(victim)
    wait_for(lambda: victim not in workers(site))
    noticed = time.monotonic() - began
    reader.sees("new")
    return noticed, time.monotonic() - began


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def takeovers(model, new_database):
    def tries(first, second, strike):
        return [(takeover(model, first, second, strike), first.restart())[0] for _ in range(TRIES)]

    with site_on(model) as site:
        first, second = site.serve(), site.serve()
        yield "kill -9, on SQLite", tries(first, second, kill)
        yield "a freeze", tries(first, second, lambda _: freeze(first))
        yield "SIGTERM, after the drain", tries(first, second, lambda pid: os.kill(pid, signal.SIGTERM))
    with site_on(model, new_database()) as site:
        yield "kill -9, on PostgreSQL", tries(site.serve(), site.serve(), kill)
    with site_on(model, new_database()) as site:
        hosts = [site.serve(**on_host(site, name)) for name in "ab"]
        yield "kill -9 on another host", tries(*hosts, kill)


def lags(model, site):
    """For each event, milliseconds between a reader on the producer's worker and one on another."""
    servers = site.serve(), site.serve()
    tokens = [piece for _ in range(200) for piece in ("word ", random.uniform(0.01, 0.09))]
    session = servers[0].client().create(model.script([1, *tokens, STOP]))
    with ThreadPoolExecutor(2) as threads:
        near, far = threads.map(
            lambda each: [time.monotonic() for _ in each.client().events(session)], servers
        )
    return [1000 * (late - early) for early, late in zip(near[1:], far[1:], strict=True)]


def show(name, values, unit):
    print(f"{name}: median {statistics.median(values):.1f}, {min(values):.1f} to {max(values):.1f} {unit}")


def main():
    model, postgres, redis = ModelServer(), Postgres(), Redis()

    def new_database():
        name = f"site_{uuid.uuid4().hex}"
        postgres.execute(f"CREATE DATABASE {name}")
        return postgres.url(name)

    try:
        for name, times in takeovers(model, new_database):
            noticed, new_text = zip(*times, strict=True)
            show(f"Noticed after {name}", noticed, "s")
            show("  and new text", new_text, "s")
        for name, urls in {
            "SQLite": ["", ""],
            "PostgreSQL": [new_database(), ""],
            "SQLite with Redis": ["", redis.url],
        }.items():
            with site_on(model, *urls) as site:
                show(f"Lag on {name}", lags(model, site), "ms")
    finally:
        postgres.close()
        redis.stop()


if __name__ == "__main__":
    main()
