"""Many answers at once, each with its own reader."""

import asyncio
import time
from typing import NamedTuple

from . import wire

RATE = 50


class Load(NamedTuple):
    answers: int
    whole: int
    refused: int
    delay_p50_ms: float
    delay_p99_ms: float
    first_p50_ms: float
    first_p99_ms: float
    cpu_us_a_token: float
    kb_an_answer: float

    @property
    def held(self):
        return self.whole == self.answers and self.delay_p99_ms <= 200 and self.first_p99_ms <= 500


def percentile_ms(seconds, share):
    return round(1000 * sorted(seconds)[int(share * (len(seconds) - 1))], 1) if seconds else float("inf")


async def ask(target, tokens, rate, after=0):
    """When the answer was asked for, its path, and its stream."""
    await asyncio.sleep(after)
    asked = time.time()
    path = await wire.create(target, tokens, rate)
    return asked, path, path and await wire.fetch(target, "GET", f"{path}/stream")


async def run(target, answers, tokens=1000, ramp=10, timeout=45):
    await ask(target, 3, RATE)  # lazy imports and first connections are not the subject
    cpu_before = target.cpu_seconds()
    peak = idle = target.resident_bytes()
    asking = [asyncio.create_task(ask(target, tokens, RATE, ramp * n / answers)) for n in range(answers)]
    everyone, deadline = asyncio.gather(*asking, return_exceptions=True), time.time() + timeout
    while not everyone.done() and time.time() < deadline:
        await asyncio.wait([everyone], timeout=2)
        peak = max(peak, target.resident_bytes())
    cpu = target.cpu_seconds() - cpu_before
    for task in asking:
        task.cancel()
    ended = [outcome for outcome in await everyone if isinstance(outcome, tuple)]
    delays, firsts = [], []
    for asked, _, stream in ended:
        if stream and (seen := stream.whole(tokens)):
            firsts.append(seen[0][2] - asked)
            delays += [arrived - due for _, due, arrived in seen]
    return Load(
        answers,
        len(firsts),
        sum(not path for _, path, _ in ended),
        *(percentile_ms(times, share) for times in (delays, firsts) for share in (0.5, 0.99)),
        round(cpu * 1e6 / max(1, len(delays)), 1),
        round((peak - idle) / 1024 / answers),
    )
