"""A busy worker sends larger pieces, and loses nothing by it."""

import asyncio
import subprocess
import sys
import time
from types import SimpleNamespace

from sessions_app.runtime import pacing
from tests.bench import load
from tests.bench.targets import Target
from tests.support.seed import token_of
from tests.support.site import NO_LIMITS, ROOT
from tests.support.waiting import free_port, listening, wait_for


async def test_paced_answers_and_a_burst_among_them_arrive_whole(make_site):
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "tests.bench.paced_model", str(port)], cwd=ROOT) as model:
        try:
            wait_for(lambda: listening(port))
            server = make_site(MODEL="paced", BASE_URL=f"http://127.0.0.1:{port}/v1", **NO_LIMITS).serve()
            plans = [(150, 50, 0)] * (pacing.UNPACED_ANSWERS * 2) + [(20_000, 0, 1.5)]
            target = Target(server.port, [], headers={"Authorization": f"Bearer {token_of('alice')}"})
            answers = await asyncio.gather(*(load.ask(target, *plan) for plan in plans))
        finally:
            model.kill()
    assert all(stream.whole(plan[0]) for plan, (_, _, stream) in zip(plans, answers, strict=True))


async def test_a_loop_that_stays_behind_stretches_its_pauses_then_refuses_then_recovers(monkeypatch):
    monkeypatch.setattr(pacing, "LOOK_SECONDS", 0.001)
    monkeypatch.setattr(pacing, "TOLERATED_LAG", 0.002)
    running = SimpleNamespace(answers=pacing.UNPACED_ANSWERS)
    pace = pacing.Pacing(lambda: running.answers)
    assert pace.until_next_read() == pace.between_commits() == 0
    running.answers = 2000
    assert 0 < pace.until_next_read() <= pacing.USUAL_LONGEST_PAUSE
    while not pace.overloaded:
        time.sleep(0.01)  # work that holds the loop up
        await asyncio.sleep(0)
    assert pace.until_next_read() > 5 * pacing.USUAL_LONGEST_PAUSE
    running.answers = 0
    while pace.overloaded:
        await asyncio.sleep(0.001)
