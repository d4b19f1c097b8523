"""One worker process of `serve`: Daphne on a listening socket, with a drain before it stops."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from daphne.server import Server
from django.conf import settings
from twisted.internet import reactor

from .. import tracing
from ..runtime import descriptors
from . import interpreter
from .connection import Request
from .port import Port
from .stopping import drain_on_signals

twisted: Any = reactor

# For an idle connection and a half-sent request; a response may take any time. Longer than the
# 60 s for which proxies keep an idle connection, so that it is they who close it.
SILENCE_SECONDS = 75
ACCEPTS_AT_ONCE = 100
ACCEPT_AGAIN_SECONDS = 0.02


def equip(server: Server) -> None:
    """Give a Daphne server's connections a body limit and back-pressure."""
    factory = server.http_factory
    build, reply, create = factory.buildProtocol, server.handle_reply, server.create_application

    def build_channel(address: Any) -> Any:
        channel = build(address)
        channel.requestFactory = Request
        return channel

    def create_application(protocol: Any, scope: Any) -> Any:
        if (queue := create(protocol, scope)) and isinstance(protocol, Request):
            server.connections[protocol]["application_instance"].add_done_callback(protocol.application_ended)
        return queue

    async def reply_when_writable(protocol: Any, message: dict[str, Any]) -> None:
        if writable := getattr(protocol, "writable", None):
            await writable.wait()
        if message.get("more_body"):  # a piece of a stream, on which Daphne has nothing to check
            protocol.handle_reply(message)
        else:
            await reply(protocol, message)

    factory.buildProtocol, server.handle_reply = build_channel, reply_when_writable
    server.create_application = create_application
    factory.timeOut = SILENCE_SECONDS
    factory.log = lambda request: None  # Twisted would format a line that Daphne throws away


def pace(port: Any) -> None:
    """Leave connections in the backlog while descriptors are short. Twisted would accept and reset them."""
    accept = port.doRead

    def accept_what_fits() -> None:
        for _ in range(ACCEPTS_AT_ONCE):
            if descriptors.short_of(descriptors.CONNECTION):
                port.stopReading()
                twisted.callLater(ACCEPT_AGAIN_SECONDS, lambda: port.connected and port.startReading())
                return
            port.numberAccepts = 1
            accept()
            if port.numberAccepts == 1:  # Twisted raises it if there was a connection to accept
                return

    port.doRead = accept_what_fits


class DrainingServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, port: Port, on_start: Callable[[], None] | None) -> None:
        super().__init__(
            _from_proxy(application) if port.behind_proxy else application,
            ["adopted"],
            signal_handlers=False,
            root_path=settings.FORCE_SCRIPT_NAME or "",
            ready_callable=lambda: twisted.callLater(0, self._started),
        )
        self.endpoints: list[str] = []  # Daphne insists on one, but the socket is open already
        self._listener = port.listener
        self._on_start = on_start

    def _started(self) -> None:
        drain_on_signals(_exit)
        if self._on_start:
            self._on_start()
        equip(self)
        interpreter.tune()
        self._listener.setblocking(False)
        pace(twisted.adoptStreamPort(self._listener.fileno(), self._listener.family, self.http_factory))


def _from_proxy(application: Any) -> Any:
    # Daphne's own option takes the first address, which the client may have written.
    def with_client(scope: dict[str, Any], receive: Any, send: Any) -> Any:
        forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
        if address := forwarded.rpartition(b",")[2].strip():
            scope["client"] = [address.decode("latin-1"), 0]
        return application(scope, receive, send)

    return with_client


def _exit(_: int) -> None:
    # Streams break and do not end, so readers reconnect; and no abandoned tool holds up the exit.
    try:
        tracing.flush()
        logging.shutdown()
        sys.stdout.flush()
    finally:
        os._exit(0)
