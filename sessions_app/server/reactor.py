"""Twisted on uvloop."""

import socket
from typing import Any

import uvloop
from twisted.internet import error, main, tcp
from twisted.internet.asyncioreactor import AsyncioSelectorReactor
from twisted.python.failure import Failure


class UvloopReactor(AsyncioSelectorReactor):
    def _readOrWrite(self, selectable: Any, read: bool) -> None:
        # After a reset, uvloop calls back only once. If that call read the client's last data,
        # Twisted would never meet the error, and the connection would stay for ever.
        reactor: Any = super()
        connected = read and isinstance(selectable, tcp.Connection) and selectable.connected
        if connected and selectable.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            reactor.removeReader(selectable)
            reactor.removeWriter(selectable)
            selectable.connectionLost(Failure(error.ConnectionLost()))  # type: ignore[no-untyped-call]
        else:
            reactor._readOrWrite(selectable, read)


def install() -> None:
    main.installReactor(UvloopReactor(uvloop.new_event_loop()))  # type: ignore[no-untyped-call]
