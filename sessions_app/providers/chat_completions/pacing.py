"""Leaving a reply's socket unread for a moment, so that a busy worker takes its tokens in batches."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Callable
from functools import partial
from time import monotonic

import aiohttp

BURST_BYTES = 2**14  # after a read this large more is waiting, and a pause would only slow it


class Alarms:
    """One timer for all the replies whose pauses end in the same millisecond."""

    def __init__(self) -> None:
        self._sleepers: dict[int, set[Pacer]] = {}

    def sleepers_for(self, seconds: float) -> set[Pacer]:
        due = round((monotonic() + seconds) * 1000)
        if due not in self._sleepers:
            self._sleepers[due] = set()
            asyncio.get_running_loop().call_later(seconds, self._ring, due)
        return self._sleepers[due]

    def _ring(self, due: int) -> None:
        for pacer in list(self._sleepers.pop(due)):
            pacer.resume()


class Pacer:
    def __init__(self, response: aiohttp.ClientResponse, alarms: Alarms) -> None:
        self._response = response
        self._alarms = alarms
        self._asleep_with: set[Pacer] | None = None
        self._switch = _switch_of(response.connection and response.connection.transport)
        if type(response.content) is aiohttp.StreamReader:
            response.content.__class__ = _JoiningReader

    def pause(self, seconds: float) -> None:
        # A response whose body has ended has no connection, so none is paused in the pool.
        if self._switch and self._response.connection:
            self._switch[0]()
            self._asleep_with = self._alarms.sleepers_for(seconds)
            self._asleep_with.add(self)

    def resume(self) -> None:
        if self._asleep_with and self._switch:
            self._asleep_with.remove(self)
            self._asleep_with = None
            self._switch[1]()


class _JoiningReader(aiohttp.StreamReader):
    """Each token is an HTTP chunk, and aiohttp would spend eight calls on keeping it apart from the next."""

    __slots__ = ()

    begin_http_chunk_receiving = end_http_chunk_receiving = type(None)  # does nothing, and does it in C

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        if self._buffer and self._size + len(data) < BURST_BYTES:
            self._buffer[-1] += data
            self._size += len(data)
            return False
        return super().feed_data(data, size)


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
