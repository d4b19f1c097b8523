"""A chat-completions server that costs little: `python -m tests.bench.paced_model PORT`.

A prompt `COUNT tokens at RATE` gets that many chunks, at that many a second (0: all at once).
Each token says its number and when it was due, so a reader can tell both its order and its delay.
"""

import asyncio
import heapq
import itertools
import re
import sys
import time

import uvloop

ENVELOPE = (
    'data: {"id":"chatcmpl-AbCdEfGhIjKlMnOpQrStUvWxYz012","object":"chat.completion.chunk",'
    '"created":1800000000,"model":"paced","system_fingerprint":"fp_abcdef0123",'
    '"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]}\n\n'
)
BEFORE, AFTER = (ENVELOPE % ('{"content":"|"}', "null")).encode().split(b"|")
ASKED = re.compile(rb"(\d+) tokens at (\d+)")

schedule = []
tie_breaker = itertools.count()


def framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


class Reply(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        size = re.search(rb"content-length: (\d+)", head.lower())
        if size and len(body) >= int(size[1]):
            self.count, rate = map(int, ASKED.findall(body)[-1])
            self.received, self.next, self.began, self.gap = b"", 0, time.time(), 1 / rate if rate else 0
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
                + framed((ENVELOPE % ('{"role":"assistant","content":""}', "null")).encode())
            )
            self.catch_up(self.began)

    def catch_up(self, now):
        out = []
        while self.next < self.count and (due := self.began + self.next * self.gap) <= now:
            out.append(framed(b"%b%d@%d %b" % (BEFORE, self.next, due * 1000, AFTER)))
            self.next += 1
        if self.next < self.count:
            heapq.heappush(schedule, (due, next(tie_breaker), self))
        else:
            out += [framed((ENVELOPE % ("{}", '"stop"') + "data: [DONE]\n\n").encode()), framed(b"")]
        self.transport.write(b"".join(out))


async def main(port):
    await asyncio.get_running_loop().create_server(Reply, "127.0.0.1", port, backlog=4096)
    while True:
        await asyncio.sleep(0.001)
        now = time.time()
        while schedule and schedule[0][0] <= now:
            reply = heapq.heappop(schedule)[2]
            if not reply.transport.is_closing():
                reply.catch_up(now)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
