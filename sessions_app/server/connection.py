"""One HTTP request under Daphne, with what Daphne lacks: a body limit, and back-pressure both ways."""

import asyncio
import contextlib
import io
from collections import deque
from functools import cached_property
from typing import IO, Any
from urllib.parse import unquote

from daphne.http_protocol import WebRequest
from twisted.internet import tcp

from ..runtime import descriptors
from ..web import body_limit, routes
from ..web.handler import Handler

LINGER_SECONDS = 2
ALWAYS_ALLOWED_BYTES = 2**16  # by the server: the application still applies a lower limit
PIECE_BYTES = 2**18


class _Spooled(deque[dict[str, Any]]):
    """An application's incoming messages, with a body that is read from its file as they are taken."""

    def __init__(self, body: IO[bytes]) -> None:
        self._body = body
        body.seek(0)
        super().__init__([self._next_piece()])

    def popleft(self) -> dict[str, Any]:
        if (message := super().popleft()).get("more_body"):
            self.appendleft(self._next_piece())
        return message

    def _next_piece(self) -> dict[str, Any]:
        if not (piece := self._body.read(PIECE_BYTES)):
            self._body.close()
        return {"type": "http.request", "body": piece, "more_body": bool(piece)}


class Request(WebRequest):  # type: ignore[misc]
    """Replaces Daphne's request class on each connection of a server that we have equipped."""

    _received = 0
    _refused = False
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

    def process(self) -> Any:
        if self._received <= PIECE_BYTES:
            return super().process()
        # Twisted has spooled the body to a file, and Daphne would read all of it into a queue.
        body: IO[bytes] = vars(self)["content"]
        self.content = io.BytesIO()
        processing = super().process()
        if self.application_queue is not None:
            self.application_queue._queue = _Spooled(body)
        return processing

    def _close_if_crowded(self) -> None:
        """The last descriptors take turns, so that Stop and /healthz still get through."""
        transport = self.channel.transport
        if isinstance(transport, tcp.Server) and transport.fileno() >= descriptors.usable(descriptors.STREAM):
            self.channel.persistent = False
            self.setHeader(b"Connection", b"close")

    def _check_size(self, size: int) -> None:
        if size > ALWAYS_ALLOWED_BYTES and not self._refused and self._limit and size > self._limit:
            self._refuse(self._limit)

    @cached_property
    def _limit(self) -> int | None:
        path = unquote(self.channel._path.partition(b"?")[0])
        scope = {"method": "POST", "path": path, "root_path": self.server.root_path}
        route = routes.route_of(scope)
        return min(filter(None, (handler.body_limit_of(route) for handler in Handler.loaded)), default=None)

    def _refuse(self, limit: int) -> None:
        self._refused = True
        response = body_limit.early_reply(body_limit.too_large(limit), self.getHeader(b"Origin") or b"")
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

    def handle_exception(self, exception: BaseException) -> None:
        # Daphne would begin a second response, and the error of that would end its clean-up for good.
        try:
            super().handle_exception(exception)
        except ValueError:
            self._break_off()

    def application_ended(self, _: object) -> None:
        """Daphne would leave the reader of an unfinished response waiting."""
        if self.startedWriting:
            self._break_off()

    def _break_off(self) -> None:
        if not self.finished and self.channel:
            self.channel.transport.abortConnection()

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
