"""A TCP proxy on loopback that breaks connections on request."""

import contextlib
import select
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Proxy(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = ("127.0.0.1", server.port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.links = set()
        self.refusing = False
        self.loses = None  # how the requests begin whose connections it closes, until `mend`
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def cut(self):
        """Close every connection, and every new one until `mend`."""
        self.refusing = True
        for link in list(self.links):
            with contextlib.suppress(OSError):
                link.request.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.refusing, self.loses = False, None

    def stall(self):
        """Forward no more of the answers' open streams, and do not close them."""
        for link in list(self.links):
            link.stalled = link.streams

    def close(self):
        self.cut()
        self.shutdown()
        self.server_close()


class _Link(BaseRequestHandler):
    stalled = streams = False

    def handle(self):
        self.server.links.add(self)
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as upstream:
            while not self.server.refusing:
                source = select.select([self.request] + [upstream] * (not self.stalled), [], [])[0][0]
                if not (data := source.recv(65536)):
                    break
                if source is self.request:
                    if (lost := self.server.loses) and data.startswith(lost):
                        break
                    self.streams = b"/stream?" in data
                    upstream.sendall(data)
                elif not self.stalled:
                    self.request.sendall(data)
        self.server.links.discard(self)
