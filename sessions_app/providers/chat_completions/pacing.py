"""Leaving a reply's socket unread for a moment, so that a busy worker takes its tokens in batches."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Callable
from functools import partial

import aiohttp

BURST_BYTES = 2**14  # after a read this large more is waiting, and a pause would only slow it


class Pacer:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._call_later = asyncio.get_running_loop().call_later
        self._timer: asyncio.TimerHandle | None = None
        self._switch = _switch_of(response.connection and response.connection.transport)

    def pause(self, seconds: float) -> None:
        # A response whose body has ended has no connection, so none is paused in the pool.
        if self._switch and self._response.connection:
            self._switch[0]()
            self._timer = self._call_later(seconds, self.resume)

    def resume(self) -> None:
        if self._switch and self._timer:
            self._timer.cancel()
            self._timer = None
            self._switch[1]()


def _switch_of(transport: asyncio.Transport | None) -> tuple[Callable[[], None], Callable[[], None]] | None:
    """How to stop, and to start, reading."""
    if transport is None:
        return None
    if not transport.get_extra_info("sslcontext"):
        return transport.pause_reading, transport.resume_reading
    # A paused TLS transport still wakes for each packet, and uvloop's drops what it holds if the server
    # closes. So the kernel is asked to hold small amounts back; Linux hands them over once that is undone.
    if sys.platform == "linux" and (beneath := transport.get_extra_info("socket")):
        return partial(_wake_at, transport, beneath, BURST_BYTES), partial(_wake_at, transport, beneath, 1)
    return None


def _wake_at(transport: asyncio.Transport, beneath: socket.socket, waiting_bytes: int) -> None:
    if not transport.is_closing():
        with contextlib.suppress(OSError):
            beneath.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, waiting_bytes)
