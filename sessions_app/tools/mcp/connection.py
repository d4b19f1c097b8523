"""One connection to an MCP server, or one process of it, which many users' calls may share."""

import asyncio
import contextlib
import contextvars
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from ...conf import McpServer

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 20  # to start and list its tools
MOST_PAGES = 100
# The SDK's own limit of 1 MiB would lose the text of any result that comes with a screenshot.
MOST_EVENT_BYTES = 2**26


@dataclass(eq=False)
class Call:
    """One call on its way, and what became known about it outside the SDK's own result."""

    name: str
    arguments: dict[str, Any]
    # Puts a question, with the schema of its answer, to the user of this call's session.
    ask: Callable[[str, dict[str, Any]], Awaitable[Any]]
    show: Callable[[str], object]  # its progress
    questions: list[asyncio.Future[Any]] = field(default_factory=list)
    response: httpx2.Response | None = None

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        self.show(message or (f"{progress / total:.0%}" if total else f"{progress:g}"))


# The SDK makes each HTTP request, and handles what comes back on it, in its sender's context.
_current: contextvars.ContextVar[Call | None] = contextvars.ContextVar("mcp_call", default=None)


class Connection:
    def __init__(self, name: str, server: McpServer, askers: set[str]) -> None:
        """It adds to `askers` the tools that may have asked a question without saying for which call."""
        self._server = server
        self._askers = askers
        self._has_lost_calls = False  # the server may still work on a call that we gave up
        self._calls: set[Call] = set()
        self._retired = False
        self._client: mcp.Client | None = None
        self._settled = asyncio.Event()  # it has connected or failed
        self._closing = asyncio.Event()
        self._opening = anyio.move_on_after(ANSWER_SECONDS)
        self.listed: list[types.Tool] = []
        self.instructions = ""
        self.throttled = False  # the latest response was a 429
        # The SDK's contexts must be entered and left by one task, which outlives any answer.
        self.task = asyncio.create_task(
            self._hold(name), name=f"MCP server {name}", context=contextvars.Context()
        )
        self.task.add_done_callback(lambda _: self._settled.set())

    @property
    def ended(self) -> bool:
        return self._retired or self.task.done()

    async def opened(self) -> bool:
        await self._settled.wait()
        return self._client is not None

    @property
    def has_session(self) -> bool:
        """Whether the server may forget this connection, as it may before the protocol of 2026."""
        return self._client is not None and self._client.protocol_version < "2026"

    def retire(self) -> None:
        """Close it once the calls that are on it have ended: one call's trouble is not theirs."""
        self._retired = True
        if not self._calls:
            self.close()

    def close(self) -> None:
        """Not by cancelling the task: that can cut the SDK's shutdown short, and leak the process."""
        self._closing.set()
        if not self._settled.is_set():
            self._opening.cancel()

    async def read_list(self) -> None:
        listed, cursor = [], None
        for _ in range(MOST_PAGES):
            page = await self._open_client().list_tools(cursor=cursor)
            listed += page.tools
            if not (cursor := page.next_cursor):
                break
        self.listed = listed

    async def responds(self) -> bool:
        try:
            await self._open_client().list_tools()
        except mcp.MCPError as error:
            return error.code != types.CONNECTION_CLOSED
        return True

    async def send(self, call: Call) -> types.CallToolResult:
        self._calls.add(call)
        token = _current.set(call)
        try:
            return await self._open_client().call_tool(call.name, call.arguments, None, call.report)
        except BaseException:
            self._has_lost_calls = True
            raise
        finally:
            _current.reset(token)
            self._calls.remove(call)
            for question in call.questions:
                question.cancel()
            if self._retired:
                self.retire()

    def _open_client(self) -> mcp.Client:
        if not self._client:
            raise mcp.MCPError(types.CONNECTION_CLOSED, "Connection closed")
        return self._client

    async def _hold(self, name: str) -> None:
        try:
            with self._opening:
                async with self._connect() as client:
                    self._client, self.instructions = client, client.instructions or ""
                    await self.read_list()
                    self._opening.deadline = math.inf
                    self._settled.set()
                    await self._closing.wait()
            if not self._closing.is_set():
                raise TimeoutError
        except Exception as error:
            log_failure(name, error)
        finally:
            self._client = None

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[mcp.Client]:
        server = self._server
        async with contextlib.AsyncExitStack() as stack:
            target: Any
            if server.command:
                program, *arguments = server.command
                target = mcp.StdioServerParameters(command=program, args=arguments, env=server.env)
            else:
                http = httpx2.AsyncClient(
                    headers=server.headers,
                    timeout=httpx2.Timeout(ANSWER_SECONDS, read=None),
                    limits=httpx2.Limits(max_connections=None),  # or slow calls would hold up others
                    event_hooks={"response": [self._note_response]},
                )
                target = streamable_http_client(
                    server.url,
                    http_client=await stack.enter_async_context(http),
                    keep_open_on_network_error=True,
                    max_sse_event_size=MOST_EVENT_BYTES,
                )
            # A result that misses its own schema is still the result of a tool that ran.
            client = mcp.Client(
                target,
                cache=None,
                validate_tool_results=False,
                elicitation_callback=self._elicit,
                elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            )
            yield await stack.enter_async_context(client)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        call = _current.get() or self._only_call()
        if not call or call not in self._calls or not isinstance(params, types.ElicitRequestFormParams):
            return types.ElicitResult(action="cancel")
        # A task of its own, since the SDK's would outlive the call, and leave its question open.
        asking = asyncio.ensure_future(call.ask(params.message, params.requested_schema))
        call.questions.append(asking)
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        if asking.cancelled() or (answer := asking.result()) is None:
            return types.ElicitResult(action="cancel")
        return types.ElicitResult(action="accept", content=answer)

    def _only_call(self) -> Call | None:
        """Before the protocol of 2026, a question over stdio does not say which call it is for.

        A guess could show one user's business to another, so it is asked only if there is no doubt.
        """
        self._askers.update(call.name for call in self._calls)
        return next(iter(self._calls)) if len(self._calls) == 1 and not self._has_lost_calls else None

    async def _note_response(self, response: httpx2.Response) -> None:
        """The SDK reports every HTTP status as the same error, but a 429 did not run and a 504 may have."""
        self.throttled = response.status_code == 429
        call = _current.get()
        if call and response.request.method == "POST" and b'"tools/call"' in response.request.content:
            call.response = response


def log_failure(name: str, error: BaseException) -> None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # Only its type: its message may hold a URL with a token.
    logger.error(
        "The MCP server %s is not available (%s). Check its entry in MCP_SERVERS.", name, type(error).__name__
    )
