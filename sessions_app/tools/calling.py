"""Running one call, within its time."""

import asyncio
from collections.abc import Callable
from typing import Any

from asgiref.sync import ThreadSensitiveContext, iscoroutinefunction

from ..conf import config
from .definition import Tool, ToolContext
from .outcome import Outcome, failed, succeeded
from .threads import CallThread

GRACE_SECONDS = 2

_tasks: set[asyncio.Future[Outcome]] = set()  # holds the abandoned ones too


async def run_call(tool: Tool, arguments: dict[str, Any], context: ToolContext) -> Outcome:
    """Every fault becomes an outcome. If cancelled, it returns only an outcome that it could still get."""
    call = _Call(tool, arguments, context)
    seconds = tool.timeout or config().tool_seconds
    try:
        return await call.outcome_within(seconds) or await call.stop() or call.overdue(seconds)
    except asyncio.CancelledError:
        if outcome := await call.stop():
            return outcome
        raise


class _Call:
    def __init__(self, tool: Tool, arguments: dict[str, Any], context: ToolContext) -> None:
        self._tool = tool
        self._arguments = arguments
        self._context = context
        self._thread = CallThread()
        self._is_async = iscoroutinefunction(tool.function)
        self._work: asyncio.Future[Outcome]
        self._cancel: Callable[[], object]
        if self._is_async:
            self._work = asyncio.create_task(self._run_async(), name=f"function {tool.name}")
            self._cancel = self._work.cancel
        else:
            self._work = asyncio.get_running_loop().run_in_executor(self._thread, self._run_sync)
            self._cancel = self._thread.withdraw
        _tasks.add(self._work)
        self._work.add_done_callback(self._release)

    async def outcome_within(self, seconds: float) -> Outcome | None:
        await asyncio.wait([self._work], timeout=seconds)
        return self._work.result() if self._work.done() and not self._work.cancelled() else None

    async def stop(self) -> Outcome | None:
        self._cancel()
        return await self.outcome_within(GRACE_SECONDS)

    def overdue(self, seconds: float) -> Outcome:
        late = f"The tool timed out after {seconds:g} s"
        if self._thread.busy or not self._work.done():
            return Outcome("interrupted", f"{late}. Its outcome is unknown: it may still take effect.")
        if self._is_async:
            return Outcome("error", f"{late} and was stopped. It may have done part of its work.")
        return Outcome("error", f"{late} without being run: the server is busy with other tools.")

    def _invoke(self) -> Any:
        tool = self._tool
        context = {tool.context_parameter: self._context} if tool.context_parameter else {}
        return tool.function(**tool.check(self._arguments), **context)

    def _run_sync(self) -> Outcome:
        try:
            return succeeded(self._invoke())
        except BaseException as error:
            return failed(self._tool.name, error, self._context.session_id)

    async def _run_async(self) -> Outcome:
        try:
            # The async ORM runs on this call's thread, not on the one that Django's views share.
            async with ThreadSensitiveContext(executor=self._thread):
                return succeeded(await self._invoke())
        except BaseException as error:  # even `SystemExit`, which would end the event loop
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            return failed(self._tool.name, error, self._context.session_id)

    def _release(self, work: asyncio.Future[Outcome]) -> None:
        _tasks.discard(work)
        self._thread.shutdown()
