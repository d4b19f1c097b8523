"""What a second worker costs. Both share one core, and about half of the readers land on the other one."""

import contextlib

import uvloop

from tests.support.services import Redis
from tests.support.waiting import wait_for

from . import load, targets
from .table import print_table

ANSWERS = 300
SET_UPS = {"One worker": (1, False), "Two workers": (2, False), "Two workers with Redis": (2, True)}


def measure(kind, workers, with_redis):
    with contextlib.ExitStack() as stack:
        model_url, env = targets.paced_model(stack)
        with targets.on_server_core():
            if with_redis:
                stack.callback((redis := Redis()).stop)
                env["REDIS_URL"] = redis.url
            target = targets.unbroken(stack, kind, model_url, env, "--workers", workers)
        site = target.server.site
        wait_for(lambda: site.sql("SELECT count(*) FROM sessions_app_worker") == [(workers,)])
        uvloop.run(load.run(target, 20, tokens=3, ramp=0))  # so that each has done its lazy imports
        return uvloop.run(load.run(target, ANSWERS))


def report(kinds):
    results = (
        (f"{name}, {kind}", measure(kind, *set_up)) for kind in kinds for name, set_up in SET_UPS.items()
    )
    print_table(
        [f"{ANSWERS} answers", "Whole", "CPU a token (µs)", "p99 delay (ms)"],
        ((name, result.whole, result.cpu_us_a_token, result.delay_p99_ms) for name, result in results),
    )
