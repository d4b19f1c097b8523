"""The feed that tells a page which of its conversations changed, on django-eventstream.

A user has one channel; a guest has one for each conversation that their browser remembers.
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

from ..models import Conversation
from ..runtime import worker
from ..runtime.tasks import forever, spawn
from ..runtime.timing import nap
from ..store import db
from ..store.access import Caller, OwnerId
from .callers import guest_conversations
from .endpoint import endpoint
from .waiting import count_stream, stream_reply

POLL_SECONDS = 1
LEAST_PAUSE_SECONDS = 0.1
POLLS_A_TALLY = 5
# A row is committed some time after its `updated_at`, which may be from another host's clock.
OVERLAP = timedelta(seconds=15)

# A host's own django-eventstream view lets anyone read any channel whose name they know.
_PREFIX = f"unbroken-{secrets.token_hex()}"


def _channel(owner_id: OwnerId, conversation_id: object = None) -> str:
    return f"{_PREFIX}-guest-{conversation_id}" if owner_id is None else f"{_PREFIX}-user-{owner_id}"


class Change(NamedTuple):
    conversation_id: UUID
    owner_id: OwnerId
    at: datetime


def _changes(owner_ids: set[OwnerId], since: datetime) -> set[Change]:
    theirs = Q(owner__in=owner_ids) | Q(owner=None) if None in owner_ids else Q(owner__in=owner_ids)
    recent = Conversation.objects.filter(theirs, updated_at__gt=since)
    return {Change(*row) for row in recent.values_list("id", "owner_id", "updated_at")}


def _tallies(owner_ids: set[OwnerId]) -> dict[OwnerId, object]:
    """A value for each owner that differs after a purge, even if a new conversation evens the count."""
    by_owner = Conversation.objects.filter(owner__in=owner_ids).values_list("owner_id")
    rows = by_owner.annotate(count=Count("*"), latest=Max("updated_at"))
    return dict.fromkeys(owner_ids) | {owner_id: tally for owner_id, *tally in rows}


class Watcher:
    """One poll for all of a worker's feeds, while there are any. A hint only makes it come sooner."""

    def __init__(self, running: worker.Worker) -> None:
        self._feeds: Counter[OwnerId] = Counter()
        self._tallies: dict[OwnerId, object] = {}
        self._seen: set[Change] = set()
        self._polled_at = timezone.now()
        self._polls = 0
        self._poller: asyncio.Task[None] | None = None
        self._hinted = asyncio.Event()
        running.hints.listen("owner", self._hint)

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
        changed: dict[str, set[str]] = defaultdict(set)
        for change in differing:
            changed[_channel(change.owner_id, change.conversation_id)].add(str(change.conversation_id))
        for channel, ids in changed.items():
            _publish(channel, sorted(ids))
        self._polls += 1
        if self._polls % POLLS_A_TALLY == 0:
            await self._notice_purges()
        await asyncio.sleep(LEAST_PAUSE_SECONDS)
        await nap(self._hinted, POLL_SECONDS - LEAST_PAUSE_SECONDS)

    async def _notice_purges(self) -> None:
        """An old conversation can be deleted and purged between two polls, which only a tally shows."""
        for owner_id, tally in (await db.read_long(_tallies, set(self._feeds))).items():
            if self._tallies.get(owner_id, tally) != tally:
                self._tallies[owner_id] = tally
                _publish(_channel(owner_id), None)


def _publish(channel: str, ids: list[str] | None) -> None:
    # Not `send_event`, which would use a host's storage, Redis and GRIP settings.
    get_listener_manager().add_to_queues(channel, Event(channel, "changed", json.dumps({"ids": ids})))


_watcher_of = cache(Watcher)


async def _frames(owner_id: OwnerId, channels: set[str]) -> AsyncGenerator[bytes]:
    listener = Listener()
    listener.channels = channels
    # The empty request keeps django-eventstream from reading the query string or any storage.
    request = EventRequest()
    request.is_next = False
    async with (
        _watcher_of(worker.current()).watching(owner_id),
        contextlib.aclosing(stream(request, listener)) as frames,
    ):
        async for frame in frames:
            yield frame.encode()


def feed(request: HttpRequest, caller: Caller) -> HttpResponseBase:
    if caller.user:
        count_stream(request, caller)
        channels = {_channel(caller.owner_id)}
    else:
        # Not counted: guests share one limit, which idle pages would use up.
        channels = {_channel(None, each) for each in guest_conversations(request)}
    return (
        stream_reply(request, caller, _frames(caller.owner_id, channels))
        if channels
        else HttpResponse(status=204)
    )


feed_view = endpoint(GET=feed)
