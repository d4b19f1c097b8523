"""Django's ASGI handler, with a way for our own views that holds no thread while a response waits.

Django gives a request a thread for as long as its response lasts, and goes to it and back for each
hook of each middleware. For our views, the request signals, the whole middleware chain and the view
run in one go on a lane's thread, as under WSGI. What waits or streams is then sent from the loop.
The project's own views go Django's usual way.
"""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import IO, Any, ClassVar
from weakref import WeakSet

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import exceptions
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.core.handlers.base import BaseHandler
from django.core.signals import request_started
from django.http import HttpResponseBase, StreamingHttpResponse
from django.urls import set_script_prefix

from ..conf import config
from ..errors import BadRequest, Refusal
from ..runtime import worker
from ..store.connection import Job
from . import body_limit, routes
from .body_limit import Receive
from .endpoint import refusal_reply
from .revocation import Rechecks
from .routes import Route, Scope
from .visit import KEY, Visit
from .waiting import each

Send = Callable[[Any], Awaitable[None]]

_scope: ContextVar[Scope] = ContextVar("scope")


class Handler(ASGIHandler):
    """The ASGI application: it sends our routes to their lanes, and all others to Django's handler."""

    # For a server that must judge a body before it calls the application, which the project may wrap.
    loaded: ClassVar[WeakSet[Handler]] = WeakSet()

    def __init__(self, limit_all_bodies: bool = False) -> None:
        super().__init__()
        self._limit_all_bodies = limit_all_bodies
        self._chain = BaseHandler()
        self._chain.load_middleware()
        self._rechecks = Rechecks(
            lambda scope: self._respond(routes.RECHECK, Job(routes.RECHECK.connections), scope, io.BytesIO())
        )
        self.loaded.add(self)

    def body_limit_of(self, route: Route | None) -> int | None:
        return body_limit.of(route) if route or self._limit_all_bodies else None

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await _lifespan(receive, send)
        if scope["type"] == "websocket":  # Django would log a traceback
            return await send({"type": "websocket.close"})
        visit = scope[KEY] = Visit(worker.current())
        _scope.set(scope)
        route = routes.route_of(scope)
        if limit := self.body_limit_of(route):
            receive = body_limit.limited(receive, limit)
        try:
            if route:
                await self._serve(route, scope, receive, send)
            else:
                await super().__call__(scope, receive, send)
        except Refusal as refusal:
            if visit.answering:  # a body raised it, and the server breaks off what is left unfinished
                return None
            origin = dict(scope["headers"]).get(b"origin", b"")
            await super().send_response(body_limit.early_reply(refusal, origin), send)
        except exceptions.RequestAborted:
            pass
        finally:
            visit.ended.set_result(None)

    async def _serve(self, route: Route, scope: Scope, receive: Receive, send: Send) -> None:
        job = Job(route.connections)
        responding = partial(self._respond, route, job, scope, await self.read_body(receive))
        if route.lane is routes.SLOW.lane and scope["method"] in routes.SAFE_METHODS:
            # Nobody needs the search of a client that has left. Any other request is carried out.
            async with _while_connected(receive):
                try:
                    await self._send(await responding(), send)
                except asyncio.CancelledError:
                    job.abandon()
                    raise
        elif (response := await responding()).streaming:
            async with _while_connected(receive):
                await self._send(response, send)
        else:
            await super().send_response(response, send)

    async def _respond(self, route: Route, job: Job, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        threads: Any = route.lane.executor(routes.shares_of(scope, route.lane))
        # Through asgiref, so that an async middleware runs on this loop, and what it wraps on that thread.
        hop = sync_to_async(job.run, thread_sensitive=False, executor=threads)
        return await job.within(
            route.seconds, hop(partial(self._through_middleware, scope, body)), route.queue_seconds
        )

    def _through_middleware(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        with body:
            set_script_prefix(get_script_prefix(scope))
            request_started.send(sender=type(self), scope=scope)
            request, refusal = self.create_request(scope, body)
            response: HttpResponseBase = refusal or self._chain.get_response(request)
            try:
                if isinstance(response, StreamingHttpResponse) and not response.is_async:
                    response.streaming_content = each(list(response))
            finally:
                # This sends `request_finished`, whose receivers expect the request's own thread.
                response.close()
            return response

    async def _send(self, response: HttpResponseBase, send: Send) -> None:
        async with ThreadSensitiveContext():  # a body that uses `sync_to_async` shares no thread with others
            await self.send_response(response, send)

    async def send_response(self, response: Any, send: Send) -> None:
        scope = _scope.get()
        scope[KEY].answering = True
        if not (response.streaming and (permit := scope[KEY].permit)):
            await super().send_response(response, send)
            return
        async with _until_cut() as cut:
            with self._rechecks.watching(scope, response, cut):
                await super().send_response(response, send)
                return
        if permit.last_words:
            await send({"type": "http.response.body", "body": permit.last_words()})

    def create_request(self, scope: Any, body_file: Any) -> Any:
        try:
            return super().create_request(scope, body_file)
        except LookupError, ValueError, exceptions.BadRequest:  # an unknown charset in a parameter
            return None, refusal_reply(BadRequest("The Content-Type header cannot be read."))


@contextlib.asynccontextmanager
async def _until_cut() -> AsyncIterator[Callable[[], None]]:
    """Give a function that ends this block, without an exception. Called later, it does nothing."""
    inside = True

    def cut() -> None:
        if inside and not limit.expired():
            limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            yield cut
    except TimeoutError:
        if not limit.expired():
            raise
    finally:
        inside = False


@contextlib.asynccontextmanager
async def _while_connected(receive: Receive) -> AsyncIterator[None]:
    async with _until_cut() as cut:
        disconnect = asyncio.ensure_future(receive())
        disconnect.add_done_callback(lambda _: cut())
        try:
            yield
        finally:
            disconnect.cancel()


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    running = worker.current()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await running.shut_down(config().drain_seconds)
    await send({"type": "lifespan.shutdown.complete"})
