"""A worker's clients: one for each entry as it is really used, so that no tenant gets another's key."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass

from django.core.exceptions import ImproperlyConfigured
from msgspec.structs import replace

from ..conf import Model
from .adapter import Adapter
from .base import ModelRequest, Output, Prefill, Provider, ProviderError
from .classes import BUILT_IN, provider_class

logger = logging.getLogger(__name__)

MOST_IDLE = 64


@dataclass(frozen=True)
class _Key:
    """Compares whole entries. They cannot be hashed whole, as `PARAMS` may hold anything."""

    model: Model

    def __hash__(self) -> int:
        return hash((self.model.name, self.model.base_url, self.model.api_key, self.model.system_prompt))


@dataclass
class _Client:
    provider: Adapter
    users: int = 0


class Providers:
    """One a worker. Clients are built on first use, and the longest unused are closed."""

    def __init__(self) -> None:
        self._classes: dict[str, Callable[[Model], Provider]] = {}
        self._clients: dict[_Key, _Client] = {}  # the most recently used is last

    async def for_model(self, model: Model) -> Provider:
        """It borrows a client for each reply, so it can be kept for any time, and needs no closing."""
        if model.provider not in self._classes:
            try:
                # On a thread: importing an SDK can take seconds.
                self._classes[model.provider] = await asyncio.to_thread(provider_class, model)
            except ImproperlyConfigured as error:
                raise ProviderError(str(error), "model_setup") from None
        return _Borrower(self, model)

    @contextlib.asynccontextmanager
    async def borrowed(self, model: Model, instructions: str) -> AsyncIterator[Adapter]:
        client = self._client_for(model, instructions)
        client.users += 1
        try:
            await self._close_unused()
            yield client.provider
        finally:
            client.users -= 1

    def _client_for(self, model: Model, instructions: str) -> _Client:
        # A host's own class may read the system prompt from its entry. Ours read it from the request.
        system_prompt = "" if model.provider in BUILT_IN else instructions
        key = _Key(
            replace(
                model, system_prompt=system_prompt, headers=dict(model.headers), params=dict(model.params)
            )
        )
        try:
            client = self._clients.pop(key, None) or _Client(
                Adapter(self._classes[model.provider](key.model))
            )
        except ImproperlyConfigured as error:
            raise ProviderError(str(error), "model_setup") from None
        self._clients[key] = client
        return client

    async def _close_unused(self) -> None:
        if len(self._clients) > MOST_IDLE:
            idle = [key for key, client in self._clients.items() if not client.users]
            await asyncio.shield(_close([self._clients.pop(key) for key in idle[:-MOST_IDLE]]))

    async def close(self) -> None:
        clients, self._clients = list(self._clients.values()), {}
        await _close(clients)


@dataclass
class _Borrower:
    pool: Providers
    model: Model

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        async with (
            self.pool.borrowed(self.model, request.instructions) as provider,
            contextlib.aclosing(provider.stream(request)) as outputs,
        ):
            async for output in outputs:
                yield output

    async def prefill(self) -> Prefill:
        async with self.pool.borrowed(self.model, self.model.system_prompt) as provider:
            return await provider.prefill()

    async def close(self) -> None:
        pass


async def _close(clients: list[_Client]) -> None:
    for client in clients:
        try:
            await client.provider.close()
        except Exception:
            # The request that made room is not to blame, and may be another tenant's.
            logger.exception("a provider could not be closed")
