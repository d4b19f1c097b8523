"""Garbage collection for a process that holds thousands of long-lived, busy objects."""

import asyncio
import gc

from ..runtime import worker
from ..runtime.tasks import spawn

# With Python's default of 700, the objects of one batch of tokens set off collection after collection.
# Much higher, and each collection is a pause that readers notice.
THRESHOLDS = (5000, 3, 50)
QUIET_SECONDS = 5


def tune() -> None:
    """Call this once, on the loop, when the application is loaded."""
    gc.collect()
    gc.freeze()  # what was loaded stays, and need not be scanned again
    gc.set_threshold(*THRESHOLDS)
    spawn(_collect_when_idle(), "collect garbage")


async def _collect_when_idle() -> None:
    while True:
        await asyncio.sleep(QUIET_SECONDS)
        if any(gc.get_count()[1:]) and not len(worker.current().attempts):
            gc.collect()
