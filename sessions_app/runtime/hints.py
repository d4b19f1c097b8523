"""Hints say "look at the database now". They may be lost: a poll finds the same rows a little later."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Literal

from channels.layers import get_channel_layer

from .tasks import forever, spawn

logger = logging.getLogger(__name__)

LAYER = "unbroken"  # its alias in CHANNEL_LAYERS, and its group
SEND_SECONDS = 2

# What changed, and so what the ids are: sessions with new events, sessions with a cancel or a
# decision or in need of a worker, owners with a changed conversation, deleted conversations,
# and users who have signed out of some browser.
Topic = Literal["log", "work", "owner", "deleted", "signed_out"]

# While Redis is down, the layer's own task logs a traceback a second. The task that it starts for
# us inherits this mark, so a host project's use of the layer still logs.
_for_hints = ContextVar("for_hints", default=False)
logging.getLogger("channels_redis.pubsub").addFilter(lambda _: not _for_hints.get())


class Hints:
    """Delivers hints within this worker, and to other workers if there is a channel layer."""

    def __init__(self) -> None:
        self._listeners: dict[str, list[Callable[[Iterable[str]], None]]] = defaultdict(list)
        self._layer: Any = get_channel_layer(LAYER)
        self._channel = ""
        self._down = False
        self._outbox: dict[str, set[str]] = defaultdict(set)
        self._to_send = asyncio.Event()

    def start(self) -> list[asyncio.Task[None]]:
        if not self._layer:
            return []
        return [spawn(forever(self._send), "send hints"), spawn(forever(self._receive), "receive hints")]

    def listen(self, topic: Topic, listener: Callable[[Iterable[str]], None]) -> None:
        self._listeners[topic].append(listener)

    def tell(self, topic: Topic, *ids: object) -> None:
        """Tell this worker and the others."""
        self._deliver(topic, [str(each) for each in ids])
        self.tell_others(topic, ids)

    def tell_others(self, topic: Topic, ids: Iterable[object]) -> None:
        if self._layer:
            self._outbox[topic].update(map(str, ids))
            self._to_send.set()

    def _deliver(self, topic: str, ids: list[str]) -> None:
        for listener in self._listeners[topic]:
            listener(ids)

    async def _send(self) -> None:
        await self._to_send.wait()
        self._to_send.clear()
        hints = {topic: list(ids) for topic, ids in self._outbox.items()}
        self._outbox.clear()
        try:
            await self._publish(hints)
        except Exception as error:
            await self._back_off(error)

    async def _publish(self, hints: dict[str, list[str]]) -> None:
        async with asyncio.timeout(SEND_SECONDS):
            await self._layer.group_send(LAYER, {"type": "hints", "from": self._channel, "hints": hints})
        if self._down:
            self._down = False
            logger.info("The channel layer is back.")

    async def _receive(self) -> None:
        """Once subscribed, the layer subscribes again by itself after Redis restarts."""
        _for_hints.set(True)
        try:
            if not self._channel:
                await self._publish({})  # a failed `new_channel` would leave a queue behind
                self._channel = await self._layer.new_channel()
            await self._layer.group_add(LAYER, self._channel)
            while True:
                message = await self._layer.receive(self._channel)
                if message["from"] != self._channel:
                    for topic, ids in message["hints"].items():
                        self._deliver(topic, ids)
        except Exception as error:
            await self._back_off(error)

    async def _back_off(self, error: Exception) -> None:
        if not self._down:
            self._down = True
            logger.warning("The channel layer is unavailable (%s); polling goes on.", type(error).__name__)
        await asyncio.sleep(1)
