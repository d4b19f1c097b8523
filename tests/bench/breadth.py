"""Hooks, long runs, queues and large scopes, each at one size and at ten times that."""

import contextlib
import time

from tests.support.client import Client
from tests.support.waiting import wait_for

from . import targets
from .scale import ADMIN, median_ms
from .table import print_table

FEATURES = "tests.bench.features"
ASSISTANTS = {name.lower(): f"{FEATURES}.{name}" for name in ("Plain", "Shared", "Hooked", "Steps")}
PROMPT = "1 tokens at 0"


def printed_in(site, call):
    code = f"import django; django.setup(); import {FEATURES}; print({FEATURES}.{call} or 0)"
    return site.python("-c", code).stdout


def in_site(site, call):
    return round(float(printed_in(site, call)), 1)


def timed_ms(action):
    return median_ms(action, times=1)


def hooks(site, scale):
    """The size is that of the conversation so far, which hooks are given as `run.history`."""
    alice = site.serve().client()
    for assistant in ("plain", "hooked"):
        session = alice.create(PROMPT, assistant=assistant)
        place = {"conversationId": alice.answer(session)["conversationId"]}

        def next_turn(place=place):
            alice.until(alice.create(PROMPT, **place), "done")

        for _ in range(20 * scale):
            next_turn()
        yield f"A short answer after 20 or 200 turns, {assistant}", median_ms(next_turn)


def steps(site, scale):
    first, second = site.serve(), site.serve()
    first.client().until(first.client().create("1", assistant="steps"), "text_delta")  # lazy imports
    began = time.perf_counter()
    session = first.client().create(str(100 * scale), assistant="steps")
    second.client().until(session, "text_delta")
    yield "A run of 100 or 1,000 steps", round((time.perf_counter() - began) * 1000)
    first.kill()
    yield "Its takeover, from `kill -9` to its end", timed_ms(lambda: second.client().until(session, "done"))
    admin = Client(second.url).sign_in("admin")
    page = f"{ADMIN}/session/{session}/change/"
    yield "Its page in the admin site", median_ms(lambda: admin.get(page).raise_for_status())


def queue(site, scale):
    count = 1000 * scale
    yield "Queueing 1,000 or 10,000 background sessions, each", in_site(site, f"queue({count})")
    bob, began = site.serve().client("bob"), time.perf_counter()
    yield "A person's short answer meanwhile", median_ms(lambda: bob.until(bob.create(PROMPT), "done"))
    left = "SELECT 1 FROM sessions_app_session WHERE ended_at IS NULL LIMIT 1"
    wait_for(lambda: time.sleep(0.25) or not site.sql(left), 900)
    yield "Answering them, each", round((time.perf_counter() - began) * 1000 / count, 1)


def scope(site, scale):
    def get(client, path, **params):
        return median_ms(lambda: client.get(path, params=params).raise_for_status())

    server = site.serve()
    alice = server.client()
    alice.finish(alice.create(PROMPT, assistant="shared"))
    in_site(site, f"fill_scope({10_000 * scale})")
    page, admin = Client(server.url).sign_in("alice"), Client(server.url).sign_in("admin")
    shared = {"assistant": "shared", "data": "{}"}
    yield "A scope of 10,000 or 100,000 conversations: one's own list", get(alice, "/conversations")
    yield "The list that colleagues share", get(page, "/chat/list", **shared)
    yield "A search in it that finds nothing", get(page, "/chat/list", q="nowhere", **shared)
    yield "The admin site's sessions of that scope", get(admin, f"{ADMIN}/session/", scope="acme")
    yield "`api.usage`", in_site(site, "usage()")
    yield "`api.approvals`", in_site(site, "approvals()")


def report(kinds):
    rows = {}
    for kind in kinds:
        for scale in (1, 10):
            for part in (hooks, steps, queue, scope):
                with contextlib.ExitStack() as stack:
                    model_url, _ = targets.paced_model(stack)
                    settings = {"ASSISTANTS": ASSISTANTS, "SCOPE": f"{FEATURES}.scope"}
                    with targets.on_cores(targets.SERVER_CORE, targets.CLIENT_CORE):
                        site, _ = targets.new_site(stack, kind, MODEL="paced", BASE_URL=model_url, **settings)
                        in_site(site, "set_up()")
                        for name, figure in part(site, scale):
                            rows.setdefault(name, []).append(figure)
    heading = ["Milliseconds", *(f"{kind}, {size}" for kind in kinds for size in ("small", "large"))]
    print_table(heading, [(name, *figures) for name, figures in rows.items()])
