"""A client that only stamps what arrives, and reads it after the run, so as to disturb nothing."""

import asyncio
import json
import re
import time

DELTA = re.compile(rb'"delta":"([^"]*)"')


class Recording(asyncio.Protocol):
    def __init__(self):
        self.arrivals = []
        self.ended = asyncio.Event()

    def data_received(self, data):
        self.arrivals.append((time.time(), data))

    def connection_lost(self, error):
        self.ended.set()

    @property
    def status(self):
        return int(self.arrivals[0][1].split(maxsplit=2)[1])

    def json(self):
        return json.loads(b"".join(data for _, data in self.body()))

    def body(self):
        """The body's pieces, each with the time at which it was complete."""
        held, chunked = bytearray(), None
        for at, data in self.arrivals:
            held += data
            if chunked is None and (end := held.find(b"\r\n\r\n")) >= 0:
                chunked = b"chunked" in held[:end].lower()
                del held[: end + 4]
            if chunked is False:
                yield at, bytes(held)
                held.clear()
            while chunked and (line := held.find(b"\r\n")) > 0:
                end = line + 2 + int(held[:line], 16)
                if len(held) < end + 2:
                    break
                yield at, bytes(held[line + 2 : end])
                del held[: end + 2]

    def tokens(self):
        """(number, when it was due, when it arrived) for each token of the paced model."""
        rest, text = b"", b""
        for at, data in self.body():
            frames, _, rest = (rest + data).rpartition(b"\n\n")
            *words, text = (text + b"".join(DELTA.findall(frames))).split(b" ")
            for word in words:
                number, due = word.split(b"@")
                yield int(number), int(due) / 1000, at

    def whole(self, count):
        """Its tokens, if each arrived once and in order before `done`; else None."""
        tokens = list(self.tokens())
        done = b'"type":"done"' in b"".join(data for _, data in self.arrivals[-4:])
        return tokens if done and [number for number, _, _ in tokens] == list(range(count)) else None


async def send(target, method, path, body=None):
    """Send a request, and return its recording without waiting for the reply."""
    content = json.dumps(body).encode() if body else b""
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{target.credentials}"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\nConnection: close\r\n\r\n"
    )
    transport, recording = await asyncio.get_running_loop().create_connection(
        Recording, "127.0.0.1", target.port
    )
    transport.write(head.encode() + content)
    return recording


async def fetch(target, method, path, body=None):
    recording = await send(target, method, path, body)
    await recording.ended.wait()
    return recording


async def create(target, tokens, rate):
    """The new session's path, or None if it was refused."""
    reply = await fetch(target, "POST", "/sessions", {"prompt": f"{tokens} tokens at {rate}"})
    return f"/sessions/{reply.json()['id']}" if reply.status == 201 else None
