"""Opening the port and running Daphne on it."""

import asyncio
import resource
import socket
from collections.abc import Callable

import uvloop

from ..web.handler import Handler

BACKLOG = 4096


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def run(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Daphne makes its loop as it is imported.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    from .daphne_server import DrainingServer

    DrainingServer(Handler(), listener, on_ready).run()
