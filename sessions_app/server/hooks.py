"""Starting and stopping the worker under plain `daphne` and `runserver`, which have no lifespan."""

import asyncio
from typing import Any

from ..runtime import worker


def follow_reactor() -> None:
    from twisted.internet import defer, reactor

    running: Any = reactor

    def hand_over() -> Any:
        # Daphne has cut its responses by now, so there is nobody to drain for.
        return defer.Deferred.fromFuture(asyncio.ensure_future(worker.current().shut_down(0)))

    running.callLater(0, worker.current)
    running.addSystemEventTrigger("before", "shutdown", hand_over)
