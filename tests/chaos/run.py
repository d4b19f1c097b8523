"""One run: three workers, a database, Redis, many users, and the faults."""

import asyncio
import contextlib
import itertools
import json
import random
import threading
from collections import Counter
from typing import NamedTuple

import aiohttp

from tests.resilience.support import health
from tests.support.seed import token_of
from tests.support.services import Postgres, Redis
from tests.support.site import NO_LIMITS, Site
from tests.support.waiting import wait_for

from . import checker, model, tools
from .faults import LEASE_SECONDS, Faults
from .plan import ASSISTANTS, MODELS
from .users import User

WORKERS = 3
LOOK_BACK_SECONDS = 15
SETTINGS = {
    **NO_LIMITS,
    "MAX_STREAMS_PER_USER": 10_000,  # counted, but never reached
    "ASSISTANTS": {name: f"tests.chaos.assistants.{name.title()}" for name in ASSISTANTS},
    "LEASE_SECONDS": LEASE_SECONDS,
    "DRAIN_SECONDS": 0.5,
}
ADD_ACCOUNTS = """
from hashlib import sha256
from django.contrib.auth.models import User
from sessions_app.models import Token
from tests.support.seed import token_of

for account in range({}):
    digest = sha256(token_of(account).encode()).hexdigest()
    Token.objects.create(user=User.objects.create(username=str(account)), digest=digest)
"""


class Result(NamedTuple):
    answers: list
    runs: list
    faults: Counter
    violations: list


async def run(folder, answers, seed, database="postgres", users=100, fencing=True, only=(), patience=120):
    """Go on until `answers` were asked for and each fault has struck. One may take `patience` seconds."""
    async with contextlib.AsyncExitStack() as stack:
        redis = Redis()
        stack.callback(redis.stop)
        if postgres := Postgres(max_connections=300) if database == "postgres" else None:
            stack.callback(postgres.close)
        base_url = await stack.enter_async_context(model.serving())
        url = postgres.url() if postgres else ""
        models = {name: {"BASE_URL": base_url} for name in MODELS}
        site = Site(
            folder, url, {"REDIS_URL": redis.url, "TMPDIR": str(folder)}, **SETTINGS, MODELS=models
        ).seed()
        stack.callback(site.close)
        site.manage("shell", "-c", ADD_ACCOUNTS.format(users))
        command = None if fencing else ["-m", "tests.chaos.unfenced", "serve", "--port", "{port}"]
        servers = [site.serve(command=command, wait=False) for _ in range(WORKERS)]
        wait_for(lambda: all(health(server) == 200 for server in servers), 120, "the workers")
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        faults = Faults(random.Random(seed), site, postgres, redis)
        everyone, overdue, urls = [], [], [server.url for server in servers]

        async def exchange(account, earlier):
            everyone.append(first := User(http, token_of(account), urls, seed, len(everyone)))
            await first.send(earlier)
            async with asyncio.TaskGroup() as reading:
                reading.create_task(first.see_it_through())
                if first.is_impatient and first.conversation:
                    everyone.append(second := User(http, token_of(account), urls, seed, len(everyone), first))
                    await second.send(None)
                    await second.see_it_through()
            return first

        async def chat(account):
            earlier = None
            while not striking.done() and (len(everyone) < answers or not faults.been_through_all.is_set()):
                try:
                    earlier = await asyncio.wait_for(exchange(account, earlier), patience)
                except TimeoutError:
                    overdue.append(("overdue", f"an answer of account {account} took over {patience} s"))
                    break
            over.set()

        over = threading.Event()
        striking = asyncio.ensure_future(
            asyncio.to_thread(faults.strike_until, over, lambda: len(everyone) / users, only)
        )
        try:
            await asyncio.gather(*(chat(account) for account in range(users)))
        finally:
            over.set()
            await striking
        await asyncio.to_thread(_until_settled, site)
        await _look_back(everyone, users, LOOK_BACK_SECONDS)
        result = _judge(site, [user.seen for user in everyone], faults.done)
        return result._replace(violations=result.violations + overdue)


async def _look_back(everyone, at_once, patience):
    async def go_through(share):
        for user in share:
            await user.look_back(patience)

    await asyncio.gather(*(go_through(everyone[first::at_once]) for first in range(at_once)))


def _until_settled(site):
    """`finished` runs after the ending that clients wait for."""
    busy = "SELECT count(*) FROM sessions_app_session WHERE free OR worker_id IS NOT NULL"
    with contextlib.suppress(AssertionError):
        wait_for(lambda: site.sql(busy) == [(0,)], 10)


def _judge(site, answers, faults):
    record = site.folder / tools.RECORD
    runs = [json.loads(line) for line in record.read_text().splitlines()] if record.exists() else []
    # Beside the checker's verdict: none of these faults should surprise a worker.
    surprised = [("traceback", f"on port {each.port}") for each in site.servers if "Traceback" in each.output]
    unended = (
        "SELECT id, phase, free, decided, worker_id, epoch FROM sessions_app_session WHERE ended_at IS NULL"
    )
    surprised += [("left behind", f"the row {row}") for row in site.sql(unended)]
    finished = Counter(name.split()[0] for (name,) in site.sql("SELECT name FROM auth_group"))
    return Result(answers, runs, faults, surprised + checker.violations(answers, runs, finished))


def _went_on(answers):
    """How many of those that were taken over lost none of their text."""
    kinds = [{event["type"] for event in seen.replay} for seen in answers]
    taken_over = [each for each in kinds if each.intersection(checker.TAKEOVERS)]
    whole = sum("recovered" not in each for each in taken_over)
    return f"{whole:,} of {len(taken_over):,} ({whole / (len(taken_over) or 1):.0%})"


def _was_cut_in_its_text(seen):
    events = [event for event in seen.replay if event["type"] != "data"]
    return any(
        after["type"] in checker.TAKEOVERS and before.get("delta", "").endswith(" ")  # a word of the model's
        for before, after in itertools.pairwise(events)
    )


def summary(result):
    events = [event for seen in result.answers for event in seen.replay]
    kinds = Counter(event["type"] for event in events)
    statuses = Counter(event["status"] for event in events if event["type"] == "tool_result")
    found = Counter(kind for kind, _ in result.violations)

    cut = [seen for seen in result.answers if _was_cut_in_its_text(seen)]

    def listed(counts):
        return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "none"

    return "\n".join(
        [
            f"Answers:    {len(result.answers):,}, with {len(events):,} events",
            f"Assistants: {listed(Counter(seen.plan.assistant for seen in result.answers))}",
            f"Queued:     {sum(seen.queued for seen in result.answers):,}",
            f"Endings:    {listed({name: kinds[name] for name in ('done', 'cancelled', 'error')})}",
            f"Takeovers:  {kinds['resumed']:,} resumed, {kinds['recovered']:,} recovered",
            f"Went on without a withdrawal: {_went_on(result.answers)} of the answers that were taken over",
            *(
                f"  cut in a reply of '{name}': {_went_on(seen for seen in cut if seen.plan.model == name)}"
                for name in MODELS
            ),
            f"Runs:       {len(result.runs):,} of tools and steps; tools' results: {listed(statuses)}",
            f"Waits:      {kinds['tool_approval']:,} approvals, {kinds['input_request']:,} questions",
            f"Faults:     {listed(result.faults)}",
            f"Cuts:       {sum(seen.cuts for seen in result.answers):,} readers' connections",
            f"Violations: {listed(found)}",
            *(f"  {kind}: {what}"[:400] for kind, what in result.violations[:10]),
        ]
    )
