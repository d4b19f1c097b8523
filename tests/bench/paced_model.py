"""A chat-completions server that costs little: `python -m tests.bench.paced_model PORT [CERTIFICATE]`.

A prompt `COUNT tokens at RATE` gets that many chunks, at that many a second (0: all at once).
Each token says its number and when it was due, so a reader can tell both its order and its delay.
If the prompt goes on with `after N rounds`, it first calls the tool `lookup` that many times.
"""

import asyncio
import heapq
import itertools
import json
import re
import ssl
import sys
import time

import uvloop

ENVELOPE = (
    'data: {"id":"chatcmpl-AbCdEfGhIjKlMnOpQrStUvWxYz012","object":"chat.completion.chunk",'
    '"created":1800000000,"model":"paced","system_fingerprint":"fp_abcdef0123",'
    '"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]}\n\n'
)
BEFORE, AFTER = (ENVELOPE % ('{"content":"|"}', "null")).encode().split(b"|")
ASKED = re.compile(rb"(\d+) tokens at (\d+)(?: after (\d+) rounds)?")
RESULT = re.compile(rb'"role": ?"tool"')

schedule = []
tie_breaker = itertools.count()


def framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def tool_call(number):
    function = {"name": "lookup", "arguments": json.dumps({"key": f"k{number}"})}
    call = {"index": 0, "id": f"call{number}", "type": "function", "function": function}
    return framed((ENVELOPE % (json.dumps({"tool_calls": [call]}), "null")).encode())


def ending(reason):
    return framed((ENVELOPE % ("{}", f'"{reason}"') + "data: [DONE]\n\n").encode()) + framed(b"")


class Reply(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        size = re.search(rb"content-length: (\d+)", head.lower())
        if size and len(body) >= int(size[1]):
            self.count, rate, rounds = (int(number or 0) for number in ASKED.findall(body)[-1])
            self.received, self.next, self.began, self.gap = b"", 0, time.time(), 1 / rate if rate else 0
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
                + framed((ENVELOPE % ('{"role":"assistant","content":""}', "null")).encode())
            )
            if (done := len(RESULT.findall(body))) < rounds:
                self.transport.write(tool_call(done) + ending("tool_calls"))
            else:
                self.catch_up(self.began)

    def catch_up(self, now):
        out = []
        while self.next < self.count and (due := self.began + self.next * self.gap) <= now:
            out.append(framed(b"%b%d@%d %b" % (BEFORE, self.next, due * 1000, AFTER)))
            self.next += 1
        if self.next < self.count:
            heapq.heappush(schedule, (due, next(tie_breaker), self))
        else:
            out.append(ending("stop"))
        self.transport.write(b"".join(out))


async def main(port, certificate=None):
    if tls := certificate and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH):
        tls.load_cert_chain(certificate)
    await asyncio.get_running_loop().create_server(Reply, "127.0.0.1", int(port), backlog=4096, ssl=tls)
    while True:
        await asyncio.sleep(0.001)
        now = time.time()
        while schedule and schedule[0][0] <= now:
            reply = heapq.heappop(schedule)[2]
            if not reply.transport.is_closing():
                reply.catch_up(now)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
