"""The HTTP side: one pool of connections a model, and the loop that reads a reply."""

import asyncio
import contextlib
import json
import os
import ssl
import time
from collections.abc import AsyncGenerator
from functools import cache, cached_property
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from django.core.exceptions import ImproperlyConfigured
from multidict import CIMultiDict
from yarl import URL

from ...conf import Model
from .. import address, failures
from ..base import ModelRequest, Output, Prefill
from .body import Body
from .pacing import BURST_BYTES, Alarms, Pacer
from .prefill import UNKNOWN, Dialect, dialect_at
from .reader import Reader
from .request import body_of, check_params

PATH = "/chat/completions"
SHORT_BODY_BYTES = 2**16  # read of an error, or of a list of models
SHORT_BODY_SECONDS = 5
DIALECT_SECONDS = 60  # another program may take over the address
USAGE_SECONDS = 5  # from the finish reason to the usage and `[DONE]`
END_SECONDS = 0.25  # from `[DONE]` to the end of the body, which frees the connection for reuse

BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class ChatCompletions:
    """The provider for any server that speaks OpenAI's chat completions."""

    def __init__(self, model: Model) -> None:
        self._model = model
        check_params(model)
        self._dialect: asyncio.Future[Dialect] | None = None
        self._dialect_expires = 0.0
        self._alarms = Alarms()
        base = address.base_url(model)
        self._url = base.with_path(base.path.rstrip("/").removesuffix(PATH) + PATH).with_query(base.query)
        self._headers = CIMultiDict({"Content-Type": "application/json", "Accept-Encoding": "identity"})
        if key := address.api_key(model):
            self._headers["Authorization"] = f"Bearer {key}"
        self._headers.update(address.extra_headers(model))
        if base.user and "Authorization" in self._headers:
            raise ImproperlyConfigured(
                f"The model {model.name} has both a key and a user in its BASE_URL. Only one can be sent."
            )
        self._proxy = _proxy_for(self._url)

    @cached_property
    def _client(self) -> aiohttp.ClientSession:
        secure = self._url.scheme == "https" or (self._proxy and self._proxy.scheme == "https")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls_context() if secure else True),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=address.CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        # In JSON, `[1]` is a list.
        reader = Reader(self._model, 0 if request.output_schema else request.sources_before)
        loop = asyncio.get_running_loop()
        response = await self._send(request)
        pacer, read, deadline = Pacer(response, self._alarms), response.content.readany, 0.0
        try:
            if response.status != 200:
                body = await _short_body(response)
                raise failures.refusal(self._model, response.status, body, response.headers)
            while not reader.ended:
                try:
                    if reader.finish_reason is None:
                        data = await read()
                    else:
                        async with asyncio.timeout_at(deadline):
                            data = await read()
                except BROKEN:
                    data = b""
                pacer.resume()  # a burst, or the end, can arrive during a pause
                outputs = reader.feed(data)
                if reader.finish_reason is not None:
                    if outputs or not deadline:
                        deadline = loop.time() + USAGE_SECONDS
                elif outputs and len(data) < BURST_BYTES and (pace := request.pace()):
                    pacer.pause(pace)
                for output in outputs:
                    yield output
            for output in reader.conclude():
                yield output
            if data and response.connection:
                with contextlib.suppress(*BROKEN):
                    await asyncio.wait_for(read(), END_SECONDS)
        finally:
            pacer.resume()
            response.close()

    async def _send(self, request: ModelRequest) -> aiohttp.ClientResponse:
        dialect = await self._prefill_dialect() if request.prefix else UNKNOWN
        url = self._url.with_path(dialect.path) if dialect.path else self._url
        try:
            return await self._request(url, body_of(self._model, request, dialect))
        except BROKEN as error:
            raise failures.unreachable(self._model, error, proxied=bool(self._proxy)) from None

    async def _request(self, url: URL, body: bytes | Body | None) -> aiohttp.ClientResponse:
        headers = self._headers
        if isinstance(body, Body):  # many servers take no body of unknown length
            headers = CIMultiDict(headers, **{"Content-Length": str(len(body))})
        # No redirects: they would take the key, and the conversation, to another address.
        return await self._client.request(
            "POST" if body else "GET",
            url,
            data=body,
            headers=headers,
            proxy=self._proxy,
            allow_redirects=False,
        )

    async def prefill(self) -> Prefill:
        return (await self._prefill_dialect()).prefill

    async def _prefill_dialect(self) -> Dialect:
        """Asked once for all the sessions that a worker takes over together."""
        if self._dialect is None or time.monotonic() > self._dialect_expires:
            self._dialect_expires = time.monotonic() + DIALECT_SECONDS
            self._dialect = asyncio.ensure_future(dialect_at(self._url, self._model.model, self._fetch))
        return await asyncio.shield(self._dialect)

    async def _fetch(self, url: URL, body: Any) -> Any:
        try:
            async with asyncio.timeout(SHORT_BODY_SECONDS):
                async with await self._request(url, body and json.dumps(body).encode()) as response:
                    return json.loads(await _short_body(response))
        except aiohttp.ClientConnectorError as error:
            self._dialect = None  # it may be starting again
            raise failures.unreachable(self._model, error, proxied=bool(self._proxy)) from None
        except (*BROKEN, ValueError, RecursionError):
            return None

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.close()


async def _short_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    with contextlib.suppress(*BROKEN):
        async with asyncio.timeout(SHORT_BODY_SECONDS):
            while len(body) < SHORT_BODY_BYTES and (data := await response.content.readany()):
                body += data
    return body


def _proxy_for(url: URL) -> URL | None:
    """Looked up once. aiohttp's `trust_env` would do so for each request, and also send netrc's passwords."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with contextlib.suppress(ValueError):
        if (found := URL(proxy if "://" in proxy else f"http://{proxy}")).scheme in ("http", "https"):
            return found
    raise ImproperlyConfigured(
        f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY must be an http:// or https:// address. "
        "To go without it, add the model's host to NO_PROXY."
    )


@cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    context.set_alpn_protocols(["http/1.1"])
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):
        with contextlib.suppress(OSError):  # as OpenSSL does for its own variables
            context.load_verify_locations(bundle)
    return context
