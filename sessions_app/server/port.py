"""The listening socket that the workers of one `serve` share."""

import socket
from typing import NamedTuple

BACKLOG = 4096


class Port(NamedTuple):
    listener: socket.socket
    behind_proxy: bool  # every connection comes from a proxy that sets X-Forwarded-For


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
