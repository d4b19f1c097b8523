"""Each API's client: with this model's address and key alone, and with no retries or redirects of its own."""

import re
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from pydantic_ai import models
from pydantic_ai.providers import infer_provider_class
lazy import boto3
lazy import httpx2
lazy from botocore import UNSIGNED
lazy from botocore.config import Config
lazy from pydantic_ai.providers.bedrock import BedrockProvider

from ...conf import Model
from .. import address
from ..base import Prefill

SDKS = {"anthropic": "anthropic", "bedrock": "boto3", "google": "google.genai", "openai": "openai"}
NO_KEY = "none"  # given no key, an SDK would send the one in its environment variable
READ_SECONDS = 3600  # a stall is noticed above the provider


class Client:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._api = model.model.partition(":")[0]
        if self._api not in SDKS or ":" not in model.model:
            raise ImproperlyConfigured(
                f"The MODEL of the model {model.name} must start with one of {':, '.join(SDKS)}:."
            )
        if not _installed(SDKS[self._api]):
            raise ImproperlyConfigured(
                f"The model {model.name} needs an extra: pip install 'django-unbroken[pydantic-ai]'."
            )
        self._url = address.base_url(model)
        self._key = address.api_key(model)
        self._close: Callable[[], Awaitable[None]] | None = None
        headers = address.extra_headers(model)
        if self._api == "bedrock" and self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        own = {} if self._api == "bedrock" else {"max_retries": 0}
        self.settings: Any = own | {"extra_headers": headers} | model.params

    @property
    def prefill(self) -> Prefill:
        """Claude goes on or refuses, but a gateway in Anthropic's dialect may hide any model."""
        if self._api == "openai":
            return Prefill.NEVER
        at_home = self._url.host == "api.anthropic.com" or str(self._url.host).endswith(".amazonaws.com")
        return Prefill.CONTINUES if at_home and "claude" in self._model.model else Prefill.PERHAPS

    def build(self) -> models.Model:
        """Slow, as it imports an SDK: call it on a thread."""
        provider = self._bedrock() if self._api == "bedrock" else self._over_httpx()
        return models.infer_model(self._model.model, lambda _: provider)

    def _over_httpx(self) -> Any:
        client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(READ_SECONDS, connect=address.CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )
        self._close = client.aclose
        url = str(self._url).rstrip("/")
        provider: Any = infer_provider_class(self._api)
        # Anthropic's SDK adds the version itself.
        url = url.removesuffix("/v1") if self._api == "anthropic" else url
        return provider(api_key=self._key or NO_KEY, base_url=url, http_client=client)

    def _bedrock(self) -> Any:
        options = Config(
            signature_version=UNSIGNED if self._key else "v4",
            retries={"total_max_attempts": 1},
            connect_timeout=address.CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
        )
        session = boto3.Session()
        named = re.search(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.", self._url.host or "")
        region = named[1] if named else session.region_name or "us-east-1"
        client = session.client("bedrock-runtime", region, endpoint_url=str(self._url), config=options)
        return BedrockProvider(bedrock_client=client)

    async def close(self) -> None:
        if self._close:
            await self._close()


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
