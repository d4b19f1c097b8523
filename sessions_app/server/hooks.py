"""Starting, draining and guarding the worker under plain `daphne`, `runserver` and uvicorn."""

import asyncio
import atexit
import contextlib
import signal
import threading
from typing import Any

from ..runtime import worker
from ..web.handler import Handler
from . import access_log
from .stopping import SIGNALS, drain_on_signals

EXIT_SECONDS = 4
ABORT_SECONDS = 0.05


def follow_reactor() -> None:
    """Daphne has no lifespan, and cuts its responses before any hook for shutdown."""
    from twisted.internet import reactor

    twisted: Any = reactor
    twisted.callLater(0, _adopt_daphne, twisted)


def _adopt_daphne(twisted: Any) -> None:
    from .daphne_server import equip, pace

    running = worker.current()
    factories = {getattr(port, "factory", None) for port in twisted.getReaders()}
    servers: set[Any] = {
        getattr(getattr(each, "wrappedFactory", each), "server", None) for each in factories
    } - {None}
    if not servers:  # `serve`, which has yet to listen, and sees to all this itself
        return
    for server in servers:
        access_log.guard_daphne(server)
        if server.http_factory in factories:  # not behind Daphne's own TLS, which may speak HTTP/2
            equip(server)
    for port in twisted.getReaders():
        if hasattr(port, "factory"):
            pace(port)
    if threading.current_thread() is threading.main_thread():
        drain_on_signals(lambda _: twisted.stop())
    else:
        atexit.register(_hand_over, running)  # the reloader, whose main thread just exits


def _hand_over(running: worker.Worker) -> None:
    with contextlib.suppress(TimeoutError):
        asyncio.run_coroutine_threadsafe(running.shut_down(0), running.loop).result(EXIT_SECONDS)


class Application(Handler):
    _called = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not self._called:
            self._called = True
            _adopt_uvicorn()
        await super().__call__(scope, receive, send)


def _adopt_uvicorn() -> None:
    """Uvicorn waits for every response before its lifespan ends, and some streams never end."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    state = getattr(server, "server_state", None)
    if not state or threading.current_thread() is not threading.main_thread():
        return
    own_handlers: dict[int, Any] = {number: signal.getsignal(number) for number in SIGNALS}

    def break_connections() -> None:
        for connection in list(state.connections):
            connection.transport.abort()
        asyncio.get_running_loop().call_later(ABORT_SECONDS, break_connections)

    def leave(number: int) -> None:
        own_handlers[number](number, None)
        break_connections()

    drain_on_signals(leave)
