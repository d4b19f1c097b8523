"""The feed that tells a page which of its conversations changed, on django-eventstream.

A user has one channel in each scope. A guest has one for each conversation that their browser remembers,
and so has a reader for the colleague's conversation that they have open.
"""

import asyncio
import contextlib
import json
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterable
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone
from django_eventstream import EventRequest
from django_eventstream.event import Event
from django_eventstream.views import Listener, get_listener_manager, stream

from .. import assistants
from ..models import Conversation
from ..runtime import worker
from ..runtime.tasks import forever, spawn
from ..runtime.timing import nap
from ..store import access, db
from ..store.access import Caller, OwnerId
from .endpoint import endpoint
from .waiting import count_stream, stream_reply

POLL_SECONDS = 1
LEAST_PAUSE_SECONDS = 0.1
POLLS_A_TALLY = 5
# A row is committed some time after its `updated_at`, which may be from another host's clock.
OVERLAP = timedelta(seconds=15)

# A host's own django-eventstream view lets anyone read any channel whose name they know.
_PREFIX = f"unbroken-{secrets.token_hex()}"


def _channel(*names: object) -> str:
    return json.dumps([_PREFIX, *map(str, names)])


class Change(NamedTuple):
    conversation_id: UUID
    owner_id: OwnerId
    scope: str
    assistant: str
    at: datetime


def _changes(owner_ids: set[OwnerId], since: datetime) -> set[Change]:
    theirs = Q(owner__in=owner_ids) | Q(owner=None) if None in owner_ids else Q(owner__in=owner_ids)
    recent = Conversation.objects.filter(theirs, updated_at__gt=since)
    return {Change(*row) for row in recent.values_list("id", "owner_id", "scope", "assistant", "updated_at")}


def _tallies(owner_ids: set[OwnerId]) -> dict[OwnerId, dict[str, object]]:
    """By owner and scope, a value that differs after a purge, even if a new conversation evens the count."""
    grouped = Conversation.objects.filter(owner__in=owner_ids).values_list("owner_id", "scope")
    tallies: dict[OwnerId, dict[str, object]] = {owner_id: {} for owner_id in owner_ids}
    for owner_id, scope, *tally in grouped.annotate(count=Count("*"), latest=Max("updated_at")):
        tallies[owner_id][scope] = tally
    return tallies


class Watcher:
    """One poll for all of a worker's feeds, while there are any. A hint only makes it come sooner."""

    def __init__(self, running: worker.Worker) -> None:
        self._feeds: Counter[OwnerId] = Counter()
        self._tallies: dict[OwnerId, dict[str, object]] = {}
        self._seen: set[Change] = set()
        self._polled_at = timezone.now()
        self._polls = 0
        self._poller: asyncio.Task[None] | None = None
        self._hinted = asyncio.Event()
        running.hints.listen("owner", self._hint)
        running.hints.listen("signed_out", _tell_of_sign_outs)

    @contextlib.asynccontextmanager
    async def watching(self, owner_id: OwnerId) -> AsyncGenerator[None]:
        tally = await db.read_long_patiently(_tallies, {owner_id})
        self._tallies = tally | self._tallies
        self._feeds[owner_id] += 1
        if not self._poller:
            self._polled_at = timezone.now()
            self._poller = spawn(forever(self._poll), "poll conversations")
        try:
            yield
        finally:
            self._feeds[owner_id] -= 1
            if not self._feeds[owner_id]:
                del self._feeds[owner_id], self._tallies[owner_id]
            if self._poller and not self._feeds:
                self._poller.cancel()
                self._poller = None

    def _hint(self, owner_ids: Iterable[str]) -> None:
        if not set(owner_ids).isdisjoint(map(str, self._feeds)):
            self._hinted.set()

    async def _poll(self) -> None:
        began, since = timezone.now(), self._polled_at - OVERLAP
        recent = await db.read_long(_changes, set(self._feeds), since)
        # Rows that are new, and rows that went before their time: purged.
        differing = recent ^ {change for change in self._seen if change.at > since}
        self._seen, self._polled_at = recent, began
        _tell_of(differing)
        self._polls += 1
        if self._polls % POLLS_A_TALLY == 0:
            await self._notice_purges()
        await asyncio.sleep(LEAST_PAUSE_SECONDS)
        await nap(self._hinted, POLL_SECONDS - LEAST_PAUSE_SECONDS)

    async def _notice_purges(self) -> None:
        """An old conversation can be deleted and purged between two polls, which only a tally shows."""
        for owner_id, now in (await db.read_long(_tallies, set(self._feeds))).items():
            if (before := self._tallies.get(owner_id)) is None:  # its last feed has closed meanwhile
                continue
            self._tallies[owner_id] = now
            for scope in before.keys() | now.keys():
                if before.get(scope) != now.get(scope):
                    _publish(_channel("own", owner_id, scope), ids=None)


def _owner_always_reads(name: str) -> bool:
    assistant = assistants.find(name)
    return not (assistant and assistants.overrides(assistant, "can"))


def _tell_of(changes: set[Change]) -> None:
    """The host's `can` may refuse even the owner, and cannot be asked here. Then they hear of no id."""
    named = set(filter(_owner_always_reads, {change.assistant for change in changes}))
    changed: dict[str, set[Change]] = defaultdict(set)
    for change in changes:
        changed[_channel("own", change.owner_id, change.scope)].add(change)
        _publish(_channel(change.conversation_id), ids=[str(change.conversation_id)])
    for channel, own in changed.items():
        ids = sorted({str(change.conversation_id) for change in own})
        _publish(channel, ids=ids if all(change.assistant in named for change in own) else None)


def _tell_of_sign_outs(owner_ids: Iterable[str]) -> None:
    """Each of the user's pages then asks whether it was its own browser that signed out."""
    for owner_id in owner_ids:
        _publish(_channel("sign-outs", owner_id), ids=None, signedOut=True)


def _publish(channel: str, **news: object) -> None:
    # Not `send_event`, which would use a host's storage, Redis and GRIP settings.
    get_listener_manager().add_to_queues(channel, Event(channel, "changed", json.dumps(news)))


_watcher_of = cache(Watcher)


async def _frames(owner_ids: set[OwnerId], channels: set[str]) -> AsyncGenerator[bytes]:
    listener = Listener()
    listener.channels = channels
    # The empty request keeps django-eventstream from reading the query string or any storage.
    request = EventRequest()
    request.is_next = False
    async with contextlib.AsyncExitStack() as stack:
        for owner_id in owner_ids:
            await stack.enter_async_context(_watcher_of(worker.current()).watching(owner_id))
        async for frame in await stack.enter_async_context(contextlib.aclosing(stream(request, listener))):
            yield frame.encode()


def _also(request: HttpRequest, caller: Caller) -> Conversation | None:
    """The colleague's conversation that the page has open, for as long as the caller may read it."""
    wanted = access.optional_id(request.GET.get("also"), "conversation")
    return access.conversation(caller, wanted) if wanted else None


def feed(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    owner_ids = {caller.owner_id}
    if caller.user:
        channels = {_channel("own", caller.owner_id, caller.scope), _channel("sign-outs", caller.owner_id)}
    else:
        channels = set(map(_channel, access.listed(caller).candidates.values_list("id", flat=True)))
    if also := _also(request, caller):
        owner_ids.add(also.owner_id)
        channels.add(_channel(also.id))
    if not channels:
        return HttpResponse(status=204)
    count_stream(request, caller, feed=True)
    return stream_reply(request, caller, _frames(owner_ids, channels), _also)


feed_view = endpoint(GET=feed)
