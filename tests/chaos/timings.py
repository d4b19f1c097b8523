"""How long a takeover takes, and how far behind a reader on another worker is, with default settings."""

import contextlib
import os
import random
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from tests.resilience.support import Reader, holder, workers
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


def takeover(model, first, second, number):
    """Seconds from the signal to the new worker's first text at a reader."""
    wait_for(lambda: len(workers(first.site)) == 2, 60)
    reader = Reader(first.client().create(model.script(["old", SILENCE], ["new", STOP])), second).sees("old")
    time.sleep(random.uniform(3, 5.5))  # anywhere between two heartbeats
    victim, began = holder(first.site, reader.session), time.monotonic()
    os.kill(victim, number)
    reader.sees("new")
    return time.monotonic() - began


def takeovers(model):
    with site_on(model) as site:
        first, second = site.serve(), site.serve()
        for name, number in [("kill -9", signal.SIGKILL), ("SIGTERM, after the drain", signal.SIGTERM)]:
            times = []
            for _ in range(TRIES):
                times.append(takeover(model, first, second, number))
                first.restart()
            yield name, times
    with site_on(model) as site:
        server = site.serve("--workers", "2")
        yield (
            "kill -9 under --workers",
            [takeover(model, server, server, signal.SIGKILL) for _ in range(TRIES)],
        )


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
    try:
        for name, times in takeovers(model):
            show(f"Takeover after {name}", times, "s")
        for name, urls in {
            "SQLite": ["", ""],
            "PostgreSQL": [postgres.url(), ""],
            "SQLite with Redis": ["", redis.url],
        }.items():
            with site_on(model, *urls) as site:
                show(f"Lag on {name}", lags(model, site), "ms")
    finally:
        postgres.close()
        redis.stop()


if __name__ == "__main__":
    main()
