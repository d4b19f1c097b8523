"""Closing the open responses of a caller who may no longer read them.

Only the project's middleware and hooks know who a caller is. So once a ping, the headers of an open
response go through them again, in a GET that no view sees. Responses with the same headers share it.

With thousands of clients that would keep a worker busy. So where no hook of the project has a say, those
clients take turns, and one look at the database each ping finds the ones that must not wait for theirs.
"""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable, Hashable, Iterator
from time import monotonic

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.cookie import parse_cookie

from ..conf import config
from ..errors import Refusal, Unavailable
from ..runtime.tasks import forever, spawn
from ..store import db, outages
from ..store.access import Caller
from . import credentials
from .routes import Scope, cookie_header, prefix_of
from .visit import KEY, Permit, Visit, Who

logger = logging.getLogger(__name__)

TURNS_A_SECOND = 10
RETRY_SECONDS = 1
DOUBT_SECONDS = 60  # for how long a response stays open while nobody can say whether it may
ABOUT_ONE_REQUEST = (b"content-length", b"content-type", b"idempotency-key", b"last-event-id")

Close = Callable[[], None]
Respond = Callable[[Scope], Awaitable[HttpResponseBase]]


class Rechecks:
    def __init__(self, respond: Respond) -> None:
        self._respond = respond
        self._groups: dict[Hashable, _Group] = {}
        self._looking: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def watching(self, scope: Scope, response: HttpResponseBase, close: Close) -> Iterator[None]:
        """Call `close` if the permit of the scope's visit is revoked during this block."""
        visit, headers = scope[KEY], _next_headers(scope, response)
        caller, address = visit.permit.caller, (scope.get("client") or [""])[0]
        key = (caller.owner_id, caller.scope, address, prefix_of(scope), scope["query_string"], *headers)
        if not (group := self._groups.get(key)):
            again = {**scope, "method": "GET", "headers": headers}
            group = self._groups[key] = _Group(self._respond, again, visit, lambda: len(self._groups))
        self._looking = self._looking or spawn(forever(self._look), "look for ended credentials")
        group.permits[close] = visit.permit
        try:
            yield
        finally:
            del group.permits[close]
            if not group.permits:
                self._groups.pop(key).stop()

    async def _look(self) -> None:
        await asyncio.sleep(_period())
        if groups := [(each, each.credential) for each in self._groups.values() if each.credential]:
            ended = await db.read_long(credentials.ended, {credential for _, credential in groups})
            for group, credential in groups:
                if credential in ended:
                    group.check_now()


def _next_headers(scope: Scope, response: HttpResponseBase) -> list[tuple[bytes, bytes]]:
    """The headers that the same client would send next."""
    headers = [(name, value) for name, value in scope["headers"] if name not in ABOUT_ONE_REQUEST]
    if response.cookies:
        sent = cookie_header(scope)
        fresh = [f"{name}={morsel.coded_value}" for name, morsel in response.cookies.items()]
        kept = [each for each in sent.split(";") if not parse_cookie(each).keys() & response.cookies.keys()]
        headers = [(name, value) for name, value in headers if name != b"cookie"]
        headers.append((b"cookie", "; ".join(filter(None, kept + fresh)).encode("latin-1")))
    return headers


class _Group:
    """The open responses of one caller with the same headers."""

    def __init__(self, respond: Respond, scope: Scope, visit: Visit, groups: Callable[[], int]) -> None:
        self.permits: dict[Close, Permit] = {}
        self.credential = visit.permit.credential if visit.permit else None
        self._respond = respond
        self._scope = scope
        self._worker = visit.worker
        self._groups = groups
        self._doubt_since: float | None = None
        self._timer: asyncio.TimerHandle | None = None  # None during a check
        self._check_in(self._pause())

    def check_now(self) -> None:
        if self._timer:
            self.stop()
            spawn(self._check(), "recheck a caller")

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _pause(self) -> float:
        return max(_period(), self._groups() / TURNS_A_SECOND if self.credential else 0)

    def _check_in(self, seconds: float) -> None:
        self._timer = self._worker.loop.call_later(seconds, self.check_now)

    async def _check(self) -> None:
        began, permits = monotonic(), dict(self.permits)
        revoked = await self._revoked(permits)
        if revoked is None:
            self._doubt_since = self._doubt_since or began
            revoked = list(permits) if began - self._doubt_since > DOUBT_SECONDS else []
        else:
            self._doubt_since = None
        for close in self.permits.keys() & revoked:
            close()
        if self.permits:
            self._check_in(RETRY_SECONDS if self._doubt_since else began + self._pause() - monotonic())

    async def _revoked(self, permits: dict[Close, Permit]) -> list[Close] | None:
        """None if nobody can say just now."""
        verdicts: list[list[Close] | None] = []

        def in_place_of_view(request: HttpRequest) -> HttpResponse:
            verdicts.append(_judge(request, permits))
            if hasattr(request, "session"):
                # The user did nothing, so this must not keep an idle sign-in alive.
                vars(request.session)["save"] = lambda *_, **__: None
            return HttpResponse(status=204, headers={"Cache-Control": "no-store"})

        try:
            response = await self._respond(
                {**self._scope, KEY: Visit(self._worker, recheck=in_place_of_view)}
            )
        except Exception as error:
            if not isinstance(error, Unavailable):
                logger.exception("Could not check whether a stream may stay open.")
            return None
        if verdicts:
            return verdicts[0]
        # A middleware answered by itself.
        return None if response.status_code == 429 or response.status_code >= 500 else list(permits)


def _period() -> float:
    """Less than a ping, and spread out, so that streams that opened together are not checked together."""
    return config().ping_seconds * random.uniform(0.75, 0.9)


def _judge(request: HttpRequest, permits: dict[Close, Permit]) -> list[Close] | None:
    try:
        callers: dict[Who, Caller] = {}
        for who in {permit.who for permit in permits.values()}:
            with _refusal_suppressed():
                callers[who] = who(request)
        kept = set()
        for close, (first, _, check, _, who) in permits.items():
            caller = callers.get(who)
            if caller and (caller.owner_id, caller.scope) == (first.owner_id, first.scope):
                with _refusal_suppressed():
                    if check:
                        check(request, caller)
                    kept.add(close)
    except Unavailable:
        return None
    return [close for close in permits if close not in kept]


@contextlib.contextmanager
def _refusal_suppressed() -> Iterator[None]:
    """A hook that fails counts as one that refuses. Only an outage comes through."""
    try:
        with outages.refusing():
            yield
    except Unavailable:
        raise
    except Refusal:
        pass
    except Exception:
        logger.exception("Could not check whether a stream may stay open, so it is closed.")
