"""One worker process: Daphne on a listening socket, with a drain before it stops."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Callable
from typing import Any

from daphne.server import Server
from twisted.internet import reactor

from ..conf import config
from ..runtime import worker
from ..runtime.tasks import spawn
from .connection import Request

twisted: Any = reactor


class DrainingServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        super().__init__(application, ["adopted"], signal_handlers=False, ready_callable=self._listen)
        self.endpoints: list[str] = []  # Daphne insists on one, but the socket is open already
        self._listener = listener
        self._on_ready = on_ready
        self._stopping = False

    def _listen(self) -> None:
        build = self.http_factory.buildProtocol

        def build_channel(address: Any) -> Any:
            channel = build(address)
            channel.requestFactory = Request
            return channel

        self.http_factory.buildProtocol = build_channel
        self.http_factory.log = lambda request: None
        self._listener.setblocking(False)
        twisted.adoptStreamPort(self._listener.fileno(), self._listener.family, self.http_factory)
        twisted.callLater(0, self._started)

    def _started(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop, config().drain_seconds)
        loop.add_signal_handler(signal.SIGINT, self._stop, 0)
        worker.current()
        gc.collect()
        gc.freeze()  # what was loaded stays, and need not be scanned again
        self._on_ready()

    async def handle_reply(self, protocol: Request, message: dict[str, Any]) -> None:
        await super().handle_reply(protocol, message)
        if protocol.writable and message.get("more_body"):
            await protocol.writable.wait()

    def _stop(self, drain_seconds: float) -> None:
        if self._stopping:
            worker.current().hurry()
        else:
            self._stopping = True
            spawn(self._shut_down(drain_seconds), "shut down")

    async def _shut_down(self, drain_seconds: float) -> None:
        await worker.current().shut_down(drain_seconds)
        # Streams break and do not end, so readers reconnect; and no abandoned tool holds up the exit.
        os._exit(0)
