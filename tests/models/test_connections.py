"""The provider's use of the network: pooling, pacing, proxies and certificates."""

import asyncio
import json
import ssl
import sys
import tracemalloc

import pytest
import trustme
import uvloop
from aiohttp import web

from sessions_app.conf import Model
from sessions_app.protocol.events import TextDelta
from sessions_app.protocol.transcript import Turn
from sessions_app.providers.base import Finish, ModelRequest, ProviderError
from sessions_app.providers.chat_completions import ChatCompletions, provider
from tests.support.model_server import DONE, STOP, ModelServer, chunk
from tests.support.waiting import free_port

HELLO = [TextDelta("Hello"), Finish("stop")]


def frame(item):
    return f"data: {json.dumps(chunk({'content': item}) if isinstance(item, str) else item)}\n\n".encode()


class Upstream:
    """A keep-alive server. After `Hello`, it sends what is put in `more`, until None."""

    def __init__(self):
        self.requests, self.peers, self.more = [], set(), None

    async def handle(self, request):
        self.requests.append((request.raw_path, request.headers))
        self.peers.add(request.transport.get_extra_info("peername"))
        while await request.content.readany():
            pass
        response = web.StreamResponse(headers={"Set-Cookie": "user=first"})
        await response.prepare(request)
        await response.write(frame("Hello"))
        while self.more and (data := await self.more.get()):
            await response.write(data)
        await response.write_eof(frame(STOP) + DONE)
        return response


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "requests_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    provider._tls_context.cache_clear()


@pytest.fixture
def tls(tmp_path):
    """A server's context, whose authority is in `ca.pem`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


@pytest.fixture
async def serve():
    runners = []

    async def serve(tls=None):
        upstream, port = Upstream(), free_port()
        runners.append(runner := web.ServerRunner(web.Server(upstream.handle), shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        upstream.url = f"{'https' if tls else 'http'}://localhost:{port}"
        return upstream

    yield serve
    for runner in runners:
        await runner.cleanup()


@pytest.fixture(params=["http", "https"])
async def upstream(request, serve, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return await serve(tls if request.param == "https" else None)


@pytest.fixture
async def connect():
    built = []

    def connect(url, **fields):
        built.append(ChatCompletions(Model(name="m", base_url=url, **fields)))
        return built[-1]

    yield connect
    for each in built:
        await each.close()


def stream(client, pace=0, prompt="hi"):
    return client.stream(ModelRequest(model=Model(), turns=[Turn(prompt)], pace=lambda: pace))


async def outputs(client, pace=0):
    return [output async for output in stream(client, pace)]


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/v1/ ", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/openai/deployments/a?api-version=1", "/openai/deployments/a/chat/completions?api-version=1"),
    ],
)
async def test_addresses_and_keys_as_people_paste_them(serve, connect, base, path):
    upstream = await serve()
    assert await outputs(connect(upstream.url + base, api_key=" key\r\n")) == HELLO
    assert [(path, "Bearer key")] == [(got, headers["Authorization"]) for got, headers in upstream.requests]


async def test_a_paced_connection_is_reused_and_carries_no_cookie(upstream, connect):
    client, upstream.more = connect(upstream.url), asyncio.Queue()
    for _ in range(3):
        async for output in stream(client, pace=0.02):
            if output == TextDelta("Hello"):
                upstream.more.put_nowait(None)
    assert len(upstream.peers) == 1
    assert not any("Cookie" in headers for _, headers in upstream.requests)


async def test_a_reply_that_comes_at_once_is_never_paused(serve, connect):
    client = connect((await serve()).url)
    assert [await outputs(client, pace=3600) for _ in range(2)] == [HELLO, HELLO]


async def test_pacing_gathers_tokens_into_one_delta(upstream, connect):
    if upstream.url.startswith("https") and sys.platform != "linux":
        pytest.skip("TLS connections are paced only on Linux")
    upstream.more = asyncio.Queue()
    reply = stream(connect(upstream.url), pace=1)
    assert await anext(reply) == TextDelta("Hello")
    second = asyncio.ensure_future(anext(reply))
    for token in "abc":
        upstream.more.put_nowait(frame(token))
        await asyncio.sleep(0.001)
    assert await second == TextDelta("abc")
    await reply.aclose()


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nothing_is_lost_if_the_server_closes_during_a_pause(run, scheme, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    async def read(url, prompt):
        client = ChatCompletions(Model(base_url=url.replace("http", scheme)))
        try:
            return [output async for output in stream(client, 0.3, prompt)]
        finally:
            await client.close()

    with ModelServer() as server:
        if scheme == "https":
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        *deltas, finish = run(read(server.url, server.script(["a", 0.05, "b", "c", STOP, DONE])))
        server.shutdown()
    assert ("".join(each.delta for each in deltas), finish) == ("abc", Finish("stop"))


async def test_a_finished_reply_does_not_wait_for_a_silent_server(serve, connect, monkeypatch):
    monkeypatch.setattr(provider, "USAGE_SECONDS", 0.05)
    upstream = await serve()
    upstream.more = asyncio.Queue()
    upstream.more.put_nowait(frame(STOP))
    assert await outputs(connect(upstream.url)) == HELLO


async def test_the_requests_body_is_not_held_during_the_reply(serve, connect):
    upstream, prompt = await serve(), "x" * 8_000_000
    upstream.more = asyncio.Queue()
    reply = stream(connect(upstream.url), prompt=prompt)
    tracemalloc.start()
    try:
        await anext(reply)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        await reply.aclose()
    assert held < len(prompt) / 2


async def test_netrc_and_other_keys_stay_home(serve, connect, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another")
    upstream = await serve()
    await outputs(connect(upstream.url))
    assert "Authorization" not in upstream.requests[0][1]


async def test_proxy_settings(serve, connect, monkeypatch):
    proxy, upstream = await serve(), await serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:secret@"))
    assert await outputs(connect(upstream.url)) == HELLO
    assert proxy.requests[0][1]["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    monkeypatch.setenv("NO_PROXY", "localhost")
    assert await outputs(connect(upstream.url)) == HELLO
    assert (len(proxy.requests), len(upstream.requests)) == (1, 1)


async def test_a_dead_proxy_is_named_without_its_password(serve, connect, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@127.0.0.1:{free_port()}")
    with pytest.raises(ProviderError, match="HTTP_PROXY") as raised:
        await outputs(connect((await serve()).url))
    assert "secret" not in raised.value.message


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_a_private_authority_is_trusted_once_named(
    serve, connect, monkeypatch, tmp_path, tls, variable
):
    upstream = await serve(tls)
    with pytest.raises(ProviderError, match="SSL_CERT_FILE") as raised:
        await outputs(connect(upstream.url))
    assert not raised.value.retryable
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    provider._tls_context.cache_clear()
    assert await outputs(connect(upstream.url), pace=0.01) == HELLO


async def test_https_to_a_plain_server_says_so(serve, connect):
    with pytest.raises(ProviderError, match="http:// or https://"):
        await outputs(connect((await serve()).url.replace("http", "https")))
