"""Single measurements beside the headline. Each returns its figures by name."""

import asyncio
import statistics
import time

from . import load, targets, wire

BURST_TOKENS = 20_000
READERS = 1000
SHORT_ANSWERS = 1000


async def light(target):
    result = await load.run(target, 10, tokens=500, ramp=5)
    return {"10 answers: median delay": result.delay_p50_ms, "10 answers: first token": result.first_p50_ms}


async def short(target):
    """What an answer costs apart from its tokens: two requests, and storing its start and its end."""

    async def ask_some(count):
        for _ in range(count):
            assert (await load.ask(target, 1, 0))[2].whole(1)

    await ask_some(20)
    before = target.cpu_seconds()
    await asyncio.gather(*(ask_some(SHORT_ANSWERS // 10) for _ in range(10)))
    return {
        "CPU for an answer of one token": round((target.cpu_seconds() - before) * 1000 / SHORT_ANSWERS, 2)
    }


async def burst(target):
    bursts, replays = [], []
    for _ in range(5):
        asked, path, stream = await load.ask(target, BURST_TOKENS, 0)
        began = time.time()
        replay = await wire.fetch(target, "GET", f"{path}/stream")
        bursts.append(stream.whole(BURST_TOKENS)[-1][2] - asked)
        replays.append(replay.whole(BURST_TOKENS)[-1][2] - began)
    return {
        "A burst of 20,000 tokens": round(statistics.median(bursts) * 1000, 1),
        "Its replay": round(statistics.median(replays) * 1000, 1),
    }


async def _readers(target, path):
    streams = await asyncio.gather(*(wire.send(target, "GET", f"{path}/stream") for _ in range(READERS)))
    await asyncio.gather(*(stream.ended.wait() for stream in streams))
    return streams


async def audience(target):
    path = await wire.create(target, 600, load.RATE)
    seen = [stream.whole(600) for stream in await _readers(target, path)]
    joined = max(tokens[0][2] for tokens in seen)
    delays = [arrived - due for tokens in seen for _, due, arrived in tokens if due > joined]
    return {"1,000 readers of one answer: p99 delay": load.percentile_ms(delays, 0.99)}


async def reconnect(target):
    """After a restart nothing is in memory, and every reader asks for the whole log."""
    if not target.server:
        return {}
    _, path, _ = await load.ask(target, 1000, 200)
    with targets.on_server_core():
        target.server.restart()
    began = time.time()
    caught_up = max(stream.whole(1000)[-1][2] for stream in await _readers(target, path))
    return {"1,000 readers after a restart: all caught up": round((caught_up - began) * 1000)}


async def overload(target):
    """Far more answers than a core holds: none may break, and Stop must still answer."""
    if not target.server:
        return {}
    crowd = asyncio.create_task(load.run(target, 3000, timeout=150))
    victims = [await wire.create(target, 100_000, load.RATE) for _ in range(10)]
    stops = []
    for path in victims:
        await asyncio.sleep(2)
        began = time.time()
        assert (await wire.fetch(target, "DELETE", path)).status == 202
        stops.append(time.time() - began)
    result = await crowd
    return {
        "3,000 answers asked for: whole, refused, broken": (
            f"{result.whole}, {result.refused}, {result.answers - result.whole - result.refused}"
        ),
        "and their p99 delay": result.delay_p99_ms,
        "and the slowest of ten Stops": load.percentile_ms(stops, 1),
    }


ALL = [light, short, burst, audience, reconnect, overload]
