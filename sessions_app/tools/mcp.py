"""An MCP server's tools, over one connection a worker."""

import asyncio
import contextlib
import contextvars
import json
import logging
from collections.abc import AsyncIterator, Callable
from functools import partial
from time import monotonic
from typing import Any

import httpx2
import jsonschema
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from referencing import Registry

from ..conf import McpServer, config
from .arguments import wrong_arguments
from .definition import OutcomeUnknown, Tool, ToolError, portable_name

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 20  # to start and list its tools
RETRY_SECONDS = 10
REFRESH_SECONDS = 60
MOST_PAGES = 100


class McpTools:
    def __init__(self, name: str, server: McpServer) -> None:
        self._name = name
        self._server = server
        self._tools: list[Tool] = []
        self._client: mcp.Client | None = None
        self._connection: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # the latest try has connected or failed
        self._failed_at: float | None = None

    async def tools(self) -> list[Tool]:
        """Those last listed. Once the server has failed, no answer waits for it."""
        if self._failed_at is None:
            await self._connected()
        elif monotonic() - self._failed_at > RETRY_SECONDS:
            self._connect()
        return self._tools

    async def close(self) -> None:
        if connection := self._disconnect():
            await asyncio.wait([connection])

    def _connect(self) -> None:
        if not self._connection:
            self._settled = asyncio.Event()
            # The SDK's contexts must be entered and left by one task, which outlives any answer.
            self._connection = asyncio.create_task(
                self._hold(self._settled), name=f"MCP server {self._name}", context=contextvars.Context()
            )

    async def _connected(self) -> mcp.Client | None:
        self._connect()
        await self._settled.wait()
        return self._client

    def _disconnect(self) -> asyncio.Task[None] | None:
        connection, self._connection, self._client = self._connection, None, None
        if connection:
            connection.cancel()
        return connection

    async def _hold(self, settled: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS) as patience, self._open() as client:
                while True:
                    self._tools = [self._tool_of(listed) async for listed in _listing(client)]
                    self._client, self._failed_at = client, None
                    settled.set()
                    # A server that does one thing at a time lists its tools only after a running call.
                    longest = REFRESH_SECONDS + config().tool_seconds + ANSWER_SECONDS
                    patience.reschedule(asyncio.get_running_loop().time() + longest)
                    await asyncio.sleep(REFRESH_SECONDS)
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            # Only its type: its message may hold a URL with a token.
            logger.error(
                "The MCP server %s is not available (%s). Check its entry in MCP_SERVERS.",
                self._name,
                type(cause).__name__,
            )
            self._failed_at = monotonic()
        finally:
            if self._connection is asyncio.current_task():
                self._connection = self._client = None
            settled.set()

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[mcp.Client]:
        server = self._server
        async with contextlib.AsyncExitStack() as stack:
            target: Any
            if server.command:
                program, *arguments = server.command
                target = mcp.StdioServerParameters(command=program, args=arguments, env=server.env)
            else:
                timeout = httpx2.Timeout(ANSWER_SECONDS, read=None)
                http = httpx2.AsyncClient(headers=server.headers, timeout=timeout)
                await stack.enter_async_context(http)
                target = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
            yield await stack.enter_async_context(mcp.Client(target, cache=None))

    def _tool_of(self, listed: types.Tool) -> Tool:
        async def call(**arguments: Any) -> str:
            return await self._call(listed.name, arguments)

        return Tool(
            portable_name(f"{self._name}_{listed.name}"),
            listed.description or "",
            {"properties": {}} | listed.input_schema,  # OpenAI refuses an object's schema without them
            call,
            _checker(listed.input_schema),
            approval=self._server.approval,
            idempotent=self._server.idempotent,
            guests=self._server.guests,
        )

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        client = await self._live_client()
        try:
            result = await client.call_tool(name, arguments)
        except ConnectionClosedError:
            raise OutcomeUnknown(
                f"The connection to {self._name} was lost. The call may still have taken effect."
            ) from None
        except mcp.MCPError as error:
            raise ToolError(error.message) from None
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        return text

    async def _live_client(self) -> mcp.Client:
        """A call is sent only once, so a harmless request first finds out if the server has gone away."""
        if client := self._client:
            try:
                await client.list_tools()
                return client
            except mcp.MCPError:
                if client is self._client:
                    self._disconnect()
        if client := await self._connected():
            return client
        raise ToolError(f"Not run: the MCP server {self._name} is not available.")


async def _listing(client: mcp.Client) -> AsyncIterator[types.Tool]:
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for listed in page.tools:
            yield listed
        if not (cursor := page.next_cursor):
            return


def _checker(schema: dict[str, Any]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    # With an empty registry, a `$ref` is never fetched.
    return partial(_checked, jsonschema.validators.validator_for(schema)(schema, registry=Registry()))


def _checked(validator: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        fault = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    except Exception:
        return arguments  # the schema is faulty, so only its server can judge
    if fault:
        raise wrong_arguments([(fault.absolute_path, fault.message)])
    return arguments


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: only text is passed on]"
