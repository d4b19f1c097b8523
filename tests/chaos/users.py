"""People who ask, queue, read, stop, approve and answer on any worker, and note all that they see."""

import asyncio
import contextlib
import itertools
import json
import random
from dataclasses import dataclass, field

import aiohttp

from .plan import ASSISTANTS, MODELS, Plan

ENDINGS = ("done", "cancelled", "error")
ROUNDS = [[], [], [["pay"]], [["look_up", "pay"]], [["refund"]], [["pay", "refund"]], [["pay"], ["look_up"]]]
SHARES = [60, 25, 15]  # of ASSISTANTS
BROKEN = (aiohttp.ClientError, TimeoutError)
IMPATIENT, PATIENT = 1.5, 30  # seconds of silence after which a client tries another worker


def _tries(patience):
    """Yield each try's timeout and the pause after it. Both grow, or retries would swamp a slow machine."""
    for number in itertools.count():
        seconds = max(patience, min(patience + number, 10))
        yield (
            aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds),
            min(0.1 * 2 ** min(number, 5), 2),
        )


@dataclass
class Seen:
    """All that the clients know of one answer."""

    plan: Plan
    session: str = ""
    stopped: bool = False
    queued: bool = False
    choice: str = "blue"  # the answer to its question
    decisions: dict = field(default_factory=dict)  # by the id of the call or the question
    readings: list = field(default_factory=list)  # each live reader's events, as they came
    replay: list = field(default_factory=list)  # read after the last fault
    snapshot: dict = field(default_factory=dict)
    surprises: list = field(default_factory=list)  # replies that the protocol does not allow
    cuts: int = 0


class User:
    """One message and its answer. `ahead` is the user whose answer this message does not wait for."""

    def __init__(self, http, token, urls, seed, number, ahead=None):
        self._http, self._urls, self._ahead = http, urls, ahead
        self._headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": str(number)}
        self._random = chance = random.Random(f"{seed}/{number}")
        assistant = ahead.seen.plan.assistant if ahead else chance.choices(ASSISTANTS, SHARES)[0]
        reply = chance.randint(3, 12), round(chance.uniform(0, 0.12), 3), chance.choice(ROUNDS)
        plan = Plan(number, *reply, assistant, chance.choice(MODELS))
        self.seen = Seen(plan, queued=bool(ahead), choice=f"choice{number}")
        self.conversation = None
        self.is_impatient = chance.random() < 0.15  # sends the next message at once
        self._stop_after = chance.uniform(0, 1) if chance.random() < 0.15 else None
        self._approves = chance.random() < 0.7
        self._follows_up = chance.random() < 0.3

    async def send(self, earlier):
        """Create the session: behind the one ahead, after the `earlier` user's, or in a new conversation."""
        seen = self.seen
        body = {"prompt": seen.plan.prompt, "assistant": seen.plan.assistant, "model": seen.plan.model}
        if self._ahead:
            interrupts = self._random.random() < 0.2
            self._ahead.seen.stopped |= interrupts
            body |= {
                "conversationId": self._ahead.conversation,
                "whenBusy": "interrupt" if interrupts else "queue",
            }
        elif earlier and self._follows_up and earlier.seen.plan.assistant == seen.plan.assistant:
            body["conversationId"] = earlier.conversation
        self._url, created = await self._request("POST", "/sessions", [201], json=body)
        if created:
            seen.session, self.conversation, seen.readings = (
                created["id"],
                created["conversationId"],
                [[], []],
            )

    async def see_it_through(self):
        seen, url = self.seen, self._url
        if not seen.session:
            return
        async with asyncio.TaskGroup() as self._tasks:
            # One stays with the producer's worker even while that is frozen; one is cut and moves on.
            self._tasks.create_task(self._read(seen.readings[0], url, PATIENT, cut_chance=0))
            self._tasks.create_task(self._read(seen.readings[1], self._any_url(), IMPATIENT, cut_chance=0.1))
            if self._stop_after is not None:
                self._tasks.create_task(self._stop())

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
        for timeout, pause in _tries(IMPATIENT):
            url = self._any_url()
            with contextlib.suppress(*BROKEN):
                async with self._http.request(
                    method, url + path, timeout=timeout, headers=self._headers, **options
                ) as reply:
                    if reply.status in expected:
                        return url, await reply.json()
                    if reply.status != 503:
                        self.seen.surprises.append(f"{method} {path}: {reply.status} {await reply.text()}")
                        return url, None
            await asyncio.sleep(pause)
        return None

    async def _stop(self):
        await asyncio.sleep(self._stop_after)
        self.seen.stopped = True
        await self._request("DELETE", f"/sessions/{self.seen.session}", [202])

    async def _decide(self, path, body):
        await asyncio.sleep(self._random.uniform(0, 0.4))
        await self._request("POST", f"/sessions/{self.seen.session}/{path}", [202, 409], json=body)

    async def _check_turn(self, ahead):
        _, snapshot = await self._request("GET", f"/sessions/{ahead.seen.session}", [200])
        if snapshot and snapshot["phase"] not in ("completed", "cancelled", "failed"):
            self.seen.surprises.append(f"it began while the answer ahead was {snapshot['phase']}")

    def _react(self, event):
        decisions = self.seen.decisions
        if event["type"] == "tool_approval" and (call := event["toolCallId"]) not in decisions:
            decisions[call] = self._approves
            self._tasks.create_task(self._decide(f"approvals/{call}", {"approved": self._approves}))
        elif event["type"] == "input_request" and (question := event["requestId"]) not in decisions:
            decisions[question] = True
            self._tasks.create_task(self._decide(f"inputs/{question}", {"value": self.seen.choice}))
        elif event["type"] == "text_delta" and self._ahead:
            self._tasks.create_task(self._check_turn(self._ahead))
            self._ahead = None

    async def _read(self, events, url, patience, cut_chance):
        tries = _tries(patience)
        while True:
            (timeout, pause), had = next(tries), len(events)
            address = f"{url}/sessions/{self.seen.session}/stream?after={events[-1]['id'] if events else 0}"
            with contextlib.suppress(*BROKEN):
                async with self._http.get(address, timeout=timeout, headers=self._headers) as reply:
                    if reply.status == 200:
                        await self._take_frames(reply, events, cut_chance)
                    elif reply.status != 503:
                        return self.seen.surprises.append(f"{address}: {reply.status} {await reply.text()}")
            if events and events[-1]["type"] in ENDINGS:
                return None
            url, tries = self._any_url(), _tries(patience) if len(events) > had else tries
            await asyncio.sleep(pause)

    async def _take_frames(self, reply, events, cut_chance):
        async for line in reply.content:
            if line.startswith(b'data: {"id"') and line.endswith(b"\n"):
                events.append(event := json.loads(line[6:]))
                if events is not self.seen.replay:
                    self._react(event)
                if self._random.random() < cut_chance:
                    self.seen.cuts += 1
                    return reply.close()
        return None
