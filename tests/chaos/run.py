"""One run: three workers, a database, Redis, many users, and the faults."""

import asyncio
import contextlib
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
from .users import User

WORKERS = 3
SETTINGS = {
    **NO_LIMITS,
    "MAX_STREAMS_PER_USER": 10_000,  # counted, but never reached
    "MODEL": "chaos",
    "TOOLS": [tools.__name__],
    "LEASE_SECONDS": LEASE_SECONDS,
    "DRAIN_SECONDS": 0.5,
    "PING_SECONDS": 0.5,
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
        if postgres := Postgres() if database == "postgres" else None:
            stack.callback(postgres.close)
        base_url = await stack.enter_async_context(model.serving())
        url = postgres.url() if postgres else ""
        site = Site(folder, url, {"REDIS_URL": redis.url}, **SETTINGS, BASE_URL=base_url).seed()
        stack.callback(site.close)
        site.manage("shell", "-c", ADD_ACCOUNTS.format(users))
        command = None if fencing else ["-m", "tests.chaos.unfenced", "serve", "--port", "{port}"]
        servers = [site.serve(command=command, wait=False) for _ in range(WORKERS)]
        wait_for(lambda: all(health(server) == 200 for server in servers), 120, "the workers")
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        faults = Faults(random.Random(seed), site, postgres, redis)
        everyone, urls = [], [server.url for server in servers]

        async def chat(account):
            conversation = None
            while not striking.done() and (len(everyone) < answers or not faults.been_through_all.is_set()):
                everyone.append(user := User(http, token_of(account), urls, seed, len(everyone)))
                try:
                    conversation = await asyncio.wait_for(user.ask(conversation), patience)
                except TimeoutError:
                    user.seen.surprises.append(f"no ending in {patience} s")
                    break
            over.set()

        over = threading.Event()
        striking = asyncio.ensure_future(asyncio.to_thread(faults.strike_until, over, only))
        try:
            await asyncio.gather(*(chat(account) for account in range(users)))
        finally:
            over.set()
            await striking
        await _look_back(everyone, users, patience)
        return _judge(site, [user.seen for user in everyone], faults.done)


async def _look_back(everyone, at_once, patience):
    async def go_through(share):
        for user in share:
            await user.look_back(patience)

    await asyncio.gather(*(go_through(everyone[first::at_once]) for first in range(at_once)))


def _judge(site, answers, faults):
    record = site.folder / tools.RECORD
    runs = [json.loads(line) for line in record.read_text().splitlines()] if record.exists() else []
    # Beside the checker's verdict: none of these faults should surprise a worker.
    surprised = [("traceback", f"on port {each.port}") for each in site.servers if "Traceback" in each.output]
    return Result(answers, runs, faults, checker.violations(answers, runs) + surprised)


def summary(result):
    events = [event for seen in result.answers for event in seen.replay]
    kinds = Counter(event["type"] for event in events)
    statuses = Counter(event["status"] for event in events if event["type"] == "tool_result")
    found = Counter(kind for kind, _ in result.violations)

    def listed(counts):
        return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "none"

    return "\n".join(
        [
            f"Answers:    {len(result.answers):,}, with {len(events):,} events",
            f"Endings:    {listed({name: kinds[name] for name in ('done', 'cancelled', 'error')})}",
            f"Takeovers:  {kinds['recovered']:,}",
            f"Tools:      {len(result.runs):,} runs; results: {listed(statuses)}",
            f"Approvals:  {kinds['tool_approval']:,}",
            f"Faults:     {listed(result.faults)}",
            f"Cuts:       {sum(seen.cuts for seen in result.answers):,} readers' connections",
            f"Violations: {listed(found)}",
            *(f"  {kind}: {what}"[:400] for kind, what in result.violations[:10]),
        ]
    )
