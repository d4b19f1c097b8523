"""People who ask, read, stop and approve on any worker, and note all that they see."""

import asyncio
import contextlib
import json
import random
from dataclasses import dataclass, field

import aiohttp

from .model import Plan

ENDINGS = ("done", "cancelled", "error")
ROUNDS = [[], [], [["pay"]], [["look_up", "pay"]], [["refund"]], [["pay", "refund"]], [["pay"], ["look_up"]]]
BROKEN = (aiohttp.ClientError, TimeoutError)
IMPATIENT = aiohttp.ClientTimeout(sock_connect=1.5, sock_read=1.5)
PATIENT = aiohttp.ClientTimeout(sock_connect=30, sock_read=30)


@dataclass
class Seen:
    """All that the clients know of one answer."""

    plan: Plan
    session: str = ""
    stopped: bool = False
    decisions: dict = field(default_factory=dict)  # by call id
    readings: list = field(default_factory=list)  # each live reader's events, as they came
    replay: list = field(default_factory=list)  # read after the last fault
    snapshot: dict = field(default_factory=dict)
    surprises: list = field(default_factory=list)  # replies that the protocol does not allow
    cuts: int = 0


class User:
    def __init__(self, http, token, urls, seed, number):
        self._http, self._urls = http, urls
        self._headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": str(number)}
        self._random = chance = random.Random(f"{seed}/{number}")
        self.seen = Seen(Plan(number, chance.randint(2, 10), chance.uniform(0, 0.15), chance.choice(ROUNDS)))
        self._stop_after = chance.uniform(0, 1) if chance.random() < 0.15 else None
        self._approves = chance.random() < 0.7
        self._follows_up = chance.random() < 0.3

    async def ask(self, conversation):
        """See one answer to its end, and return its conversation."""
        seen = self.seen
        body = {"prompt": json.dumps(seen.plan), "conversationId": conversation if self._follows_up else None}
        url, created = await self._request("POST", "/sessions", [201], json=body)
        if not created:
            return None
        seen.session, seen.readings = created["id"], [[], []]
        async with asyncio.TaskGroup() as self._tasks:
            # One stays with the producer's worker even while that is frozen; one is cut and moves on.
            self._tasks.create_task(self._read(seen.readings[0], url, PATIENT, cut_chance=0))
            self._tasks.create_task(self._read(seen.readings[1], self._any_url(), IMPATIENT, cut_chance=0.1))
            if self._stop_after is not None:
                self._tasks.create_task(self._stop())
        return created["conversationId"]

    async def look_back(self, patience):
        if self.seen.session:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    _, self.seen.snapshot = await self._request(
                        "GET", f"/sessions/{self.seen.session}", [200]
                    )
                    await self._read(self.seen.replay, self._any_url(), PATIENT, cut_chance=0)

    def _any_url(self):
        return self._random.choice(self._urls)

    async def _request(self, method, path, expected, **options):
        while True:
            url = self._any_url()
            with contextlib.suppress(*BROKEN):
                async with self._http.request(
                    method, url + path, timeout=IMPATIENT, headers=self._headers, **options
                ) as reply:
                    if reply.status in expected:
                        return url, await reply.json()
                    if reply.status != 503:
                        self.seen.surprises.append(f"{method} {path}: {reply.status} {await reply.text()}")
                        return url, None
            await asyncio.sleep(0.25)

    async def _stop(self):
        await asyncio.sleep(self._stop_after)
        self.seen.stopped = True
        await self._request("DELETE", f"/sessions/{self.seen.session}", [202])

    async def _decide(self, call_id):
        await asyncio.sleep(self._random.uniform(0, 0.4))
        path = f"/sessions/{self.seen.session}/approvals/{call_id}"
        await self._request("POST", path, [202, 409], json={"approved": self._approves})

    async def _read(self, events, url, timeout, cut_chance):
        while not (events and events[-1]["type"] in ENDINGS):
            address = f"{url}/sessions/{self.seen.session}/stream?after={events[-1]['id'] if events else 0}"
            with contextlib.suppress(*BROKEN):
                async with self._http.get(address, timeout=timeout, headers=self._headers) as reply:
                    if reply.status == 200:
                        await self._take_frames(reply, events, cut_chance)
                    elif reply.status != 503:
                        return self.seen.surprises.append(f"{address}: {reply.status} {await reply.text()}")
            url = self._any_url()
            await asyncio.sleep(0.1)
        return None

    async def _take_frames(self, reply, events, cut_chance):
        async for line in reply.content:
            if line.startswith(b'data: {"id"') and line.endswith(b"\n"):
                events.append(event := json.loads(line[6:]))
                if event["type"] == "tool_approval" and event["toolCallId"] not in self.seen.decisions:
                    self.seen.decisions[event["toolCallId"]] = self._approves
                    self._tasks.create_task(self._decide(event["toolCallId"]))
                if self._random.random() < cut_chance:
                    self.seen.cuts += 1
                    return reply.close()
        return None
