"""The interpreter's settings, for a process that holds thousands of long-lived, busy objects."""

import asyncio
import gc
import sys
from time import monotonic

from ..runtime import worker
from ..runtime.tasks import spawn

# Python would scan an answer's objects once in each generation, in pauses that readers notice. Here they
# are scanned once, a few at a time, and then again only with everything else.
LOOK_SECONDS = 0.1
NEW_OBJECTS = 2000
ROUNDS_TO_A_FULL_ONE = 400
QUIET_SECONDS = 5
LAST_RESORT = 50_000  # new objects at which Python collects by itself, as while the loop is held up

# A commit gives up the interpreter at each statement, and by default waits 5 ms to get it back.
SWITCH_SECONDS = 0.001


def tune() -> None:
    """Call this once, on the loop, when the application is loaded."""
    gc.collect()
    gc.freeze()  # what was loaded stays, and need not be scanned again
    gc.set_threshold(LAST_RESORT)
    sys.setswitchinterval(SWITCH_SECONDS)
    spawn(_collect(), "collect garbage")


async def _collect() -> None:
    rounds, busy_at = 0, monotonic()  # rounds since the last full collection
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        if len(worker.current().attempts):
            busy_at = monotonic()
        if gc.get_count()[0] > NEW_OBJECTS:
            gc.collect(1)
            rounds += 1
        if rounds > (0 if monotonic() - busy_at > QUIET_SECONDS else ROUNDS_TO_A_FULL_ONE):
            gc.collect()
            rounds, busy_at = 0, monotonic()
