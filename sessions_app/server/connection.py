"""One HTTP request under Daphne, with what Daphne lacks: a body limit and back-pressure."""

import asyncio
import contextlib
from typing import Any
from urllib.parse import unquote

from daphne.http_protocol import WebRequest
from twisted.internet import tcp

from ..conf import config
from ..errors import TooLarge
from ..runtime import descriptors
from ..web import body_limit
from ..web.handler import Handler

LINGER_SECONDS = 2


class Request(WebRequest):  # type: ignore[misc]
    _received = 0
    _judged = _refused = False
    writable: asyncio.Event | None = None  # set while the reader is behind, to wait on

    def __init__(self, *args: Any) -> None:
        # Twisted would parse a form on the event loop, for nobody: Django parses it again.
        super().__init__(*args, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        self._check_size(length or 0)
        super().gotLength(0 if self._refused else length)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._check_size(self._received)
        if not self._refused:
            super().handleContentChunk(data)

    def requestReceived(self, *args: Any) -> None:
        if self._refused:
            self.channel.transport.loseConnection()
        else:
            self._close_if_crowded()
            self.registerProducer(self, streaming=True)
            if self.channel._waitingForTransport:  # the reply to an earlier request is still unread
                self.pauseProducing()
            super().requestReceived(*args)

    def _close_if_crowded(self) -> None:
        """The last descriptors take turns, so that Stop and /healthz still get through."""
        transport = self.channel.transport
        if isinstance(transport, tcp.Server) and transport.fileno() >= descriptors.usable(descriptors.STREAM):
            self.channel.persistent = False
            self.setHeader(b"Connection", b"close")

    def _check_size(self, size: int) -> None:
        if size <= config().max_body_bytes or self._judged:
            return
        self._judged = True
        path = unquote(self.channel._path.partition(b"?")[0])
        scope = {"method": "POST", "path": path, "root_path": self.server.root_path}
        if any(handler.limits_body(scope) for handler in Handler.loaded):
            self._refuse()

    def _refuse(self) -> None:
        self._refused = True
        response = body_limit.early_reply(TooLarge(config().max_body_bytes), self.getHeader(b"Origin") or b"")
        response["Content-Length"], response["Connection"] = len(response.content), "close"
        self.requestHeaders.removeHeader(b"Expect")
        self.channel.transport.write(b"HTTP/1.1 413 Content Too Large\r\n" + response.serialize())
        # The rest is read and dropped for a moment: closing at once would reset the reply away.
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.channel.transport.abortConnection)

    def handle_reply(self, message: dict[str, Any]) -> None:
        # Twisted would queue each frame and wait for the loop to say that the socket has room,
        # which costs three times as much as sending it. So try the socket first.
        body = message.get("body")
        transport = self.channel.transport if self.chunked and self.channel and not self.finished else None
        if not (body and message.get("more_body") and type(transport) is tcp.Server):
            super().handle_reply(message)
            return
        chunk = b"%x\r\n%b\r\n" % (len(body), body)
        if transport.connected and not (transport.dataBuffer or transport._tempDataBuffer):
            with contextlib.suppress(OSError):  # Twisted meets the same error, and handles it
                chunk = chunk[transport.socket.send(chunk) :]
        if chunk:
            self.channel.write(chunk)

    def finish(self) -> None:
        self.unregisterProducer()
        super().finish()

    def pauseProducing(self) -> None:
        self.writable = self.writable or asyncio.Event()

    def resumeProducing(self) -> None:
        if self.writable:
            self.writable.set()
            self.writable = None

    stopProducing = resumeProducing
