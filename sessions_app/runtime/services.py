"""What a worker lends to each session that it runs."""

import asyncio
from collections.abc import Callable

from ..conf import config
from ..providers import Providers
from ..tools import Toolboxes
from ..tools.threads import Pool
from .lease import Lease

HOOK_THREADS = 8


class Services:
    def __init__(self, lease: Lease, pace: Callable[[], float]) -> None:
        self.lease = lease
        self.pace = pace
        self.providers = Providers()
        self.toolboxes = Toolboxes()
        self.tool_threads = Pool("tool", config().tool_threads)
        self.hook_threads = Pool("hook", HOOK_THREADS)  # apart, so that no answer's start waits for tools
        self.trial = asyncio.Lock()  # see crashes.py

    async def close(self) -> None:
        await self.providers.close()
        await self.toolboxes.close()
