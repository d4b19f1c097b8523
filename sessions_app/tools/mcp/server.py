"""An MCP server's tools, over one connection a worker."""

import asyncio
import contextvars
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import jsonschema
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError
from referencing import Registry

from ...conf import McpServer, config
from ..arguments import wrong_arguments
from ..definition import Tool, ToolContext, ToolError
from ..names import offered_names
from ..outcome import clipped
from . import faults
from .connection import ANSWER_SECONDS, Call, Connection, log_failure
from .content import text_of

RETRY_SECONDS = 10
REFRESH_SECONDS = 60
INSTRUCTION_BYTES = 8192  # they are sent with every request
MOST_ALONE = 16  # connections, or processes, beside the shared one
MOST_ALONE_PER_USER = 4
CONTEXT = "\0context"  # no argument has this name, since NUL is cleaned out of them
SESSION_FORGOTTEN = (400, 404)  # the protocol says 404, and many servers say 400


class McpTools:
    def __init__(self, name: str, server: McpServer) -> None:
        self._name = name
        self._server = server
        self._tools: list[Tool] = []
        self._shared: Connection | None = None
        self._tasks: dict[asyncio.Task[None], Callable[[], object]] = {}  # each with the way to end it
        self._failed_at: float | None = None
        self._askers: set[str] = set()
        self._alone: list[Any] = []  # the user of each call that has a connection to itself
        self.instructions = ""  # the server's own advice to models

    @property
    def down(self) -> bool:
        return self._failed_at is not None

    async def tools(self) -> list[Tool]:
        """Those last listed. Once the server has failed, no answer waits for it."""
        if self._failed_at is None:
            await self._connected()
        elif monotonic() - self._failed_at > RETRY_SECONDS:
            self._connect()
        return self._tools

    async def close(self) -> None:
        for end in self._tasks.values():
            end()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _connect(self) -> Connection:
        if not self._shared or self._shared.ended:
            self._shared = self._new_connection()
            watching = asyncio.create_task(self._watch(self._shared), context=contextvars.Context())
            self._keep(watching, watching.cancel)
        return self._shared

    def _new_connection(self) -> Connection:
        connection = Connection(self._name, self._server, self._askers)
        self._keep(connection.task, connection.close)
        return connection

    async def _connected(self) -> Connection | None:
        connection = self._connect()
        if not await connection.opened():
            self._failed_at = monotonic()
            return None
        if self.down or not self._tools:
            self._take_list(connection)
        return connection

    def _keep(self, task: asyncio.Task[None], end: Callable[[], object]) -> None:
        self._tasks[task] = end
        task.add_done_callback(self._tasks.pop)

    async def _watch(self, connection: Connection) -> None:
        if not await connection.opened():
            self._failed_at = monotonic()
        while not connection.ended:
            self._take_list(connection)
            await asyncio.wait([connection.task], timeout=REFRESH_SECONDS)
            if connection.ended:
                return
            try:
                # A server that does one thing at a time lists its tools only after a running call.
                async with asyncio.timeout(config().tool_seconds + ANSWER_SECONDS):
                    await connection.read_list()
            except Exception as error:
                if connection.throttled:
                    continue
                if isinstance(error, TimeoutError):  # or the next answer would wait for it to connect
                    log_failure(self._name, error)
                    self._failed_at = monotonic()
                connection.retire()

    def _take_list(self, connection: Connection) -> None:
        listed = {tool.name: tool for tool in connection.listed}
        names = offered_names(self._name, listed)
        self._tools = [self._tool_of(tool, names[name]) for name, tool in listed.items()]
        self.instructions = clipped(connection.instructions.strip(), INSTRUCTION_BYTES)
        self._failed_at = None

    def _tool_of(self, listed: types.Tool, name: str) -> Tool:
        async def call(**arguments: Any) -> str:
            context: ToolContext = arguments.pop(CONTEXT)
            sent = Call(listed.name, arguments, context.ask, context.progress)
            if listed.name in self._askers:
                return await self._call_alone(sent, context.user)
            return await self._call(sent)

        description = listed.description or listed.title or ""
        if not listed.name.isascii():  # then the offered name says nothing
            description = f"{listed.name}: {description}".removesuffix(": ")
        return Tool(
            name,
            description,
            {"properties": {}} | listed.input_schema,  # OpenAI refuses an object's schema without them
            call,
            partial(_checked, listed.input_schema),
            context_parameter=CONTEXT,
            remote=True,
            approval=self._server.approval,
            idempotent=self._server.idempotent,
            guests=self._server.guests,
        )

    async def _call(self, call: Call, may_resend: bool = True) -> str:
        connection = await self._live_connection()
        try:
            result = await connection.send(call)
        except Exception as error:
            if faults.never_sent(call, error):
                self._failed_at = monotonic()
                connection.retire()
            elif self._server.command and isinstance(error, ConnectionClosedError):
                connection.retire()  # its process has ended
            elif may_resend and connection.has_session and faults.status_of(call) in SESSION_FORGOTTEN:
                connection.retire()
                call.response = None
                return await self._call(call, may_resend=False)
            raise faults.explained(self._name, call, error) from None
        return _told(result)

    async def _call_alone(self, call: Call, user: Any) -> str:
        """On a connection of its own, where any question must be this call's."""
        if len(self._alone) >= MOST_ALONE or self._alone.count(user) >= MOST_ALONE_PER_USER:
            raise ToolError(
                f"Not run: too many calls to the MCP server {self._name} are waiting for answers."
            )
        self._alone.append(user)
        connection = self._new_connection()
        connection.task.add_done_callback(lambda _: self._alone.remove(user))
        try:
            if not await connection.opened():
                raise faults.unavailable(self._name)
            try:
                result = await connection.send(call)
            except Exception as error:
                raise faults.explained(self._name, call, error) from None
        finally:
            connection.retire()
        return _told(result)

    async def _live_connection(self) -> Connection:
        connection = await self._connected()
        # A call is sent only once, so a harmless request first finds out if the process has ended.
        if connection and self._server.command and not await connection.responds():
            connection.retire()
            connection = await self._connected()
        if not connection:
            raise faults.unavailable(self._name)
        return connection


def _told(result: types.CallToolResult) -> str:
    if result.is_error:
        raise ToolError(text_of(result) or "The tool failed.")
    return text_of(result)


def _checked(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        # With an empty registry, a `$ref` is never fetched.
        validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
        fault = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    except Exception:
        return arguments  # the schema is faulty, so only its server can judge
    if fault:
        raise wrong_arguments([(fault.absolute_path, fault.message)])
    return arguments
