"""One call of a tool, within its time. Every fault becomes an outcome."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction

from ..conf import config
from .definition import Tool, ToolContext
from .jobs import Job, Result
from .outcome import Outcome, failed, succeeded, succeeded_async

StartJob = Callable[[str, Callable[[], Any], bool], Job]  # from a name, a function, and whether it is async


class RunningCall:
    def __init__(self, tool: Tool, arguments: dict[str, Any], context: ToolContext, start: StartJob) -> None:
        self._tool = tool
        self._arguments = arguments
        self._context = context
        is_async = iscoroutinefunction(tool.function)
        name = f"session={context.session_id} The tool {tool.name}"
        self.job = start(name, self._run_async if is_async else self._run_sync, is_async)

    async def outcome(self) -> Outcome:
        seconds = self._tool.timeout or config().tool_seconds
        return self._outcome_of(await self.job.result(seconds)) or await self.stop() or self._overdue(seconds)

    async def stop(self) -> Outcome | None:
        """The outcome, if it can still be had."""
        return self._outcome_of(await self.job.stop())

    def _outcome_of(self, result: Result | None) -> Outcome | None:
        if result and result.error:
            return failed(self._tool.name, result.error, self._context.session_id)
        return result.value if result else None

    def _overdue(self, seconds: float) -> Outcome:
        late = f"The tool timed out after {seconds:g} s"
        if not self.job.began:
            return Outcome("error", f"{late} without being run: the server is busy with other tools.")
        if self.job.running:
            return Outcome("interrupted", f"{late}. Its outcome is unknown: it may still take effect.")
        return Outcome("error", f"{late} and was stopped. It may have done part of its work.")

    def _invoke(self) -> Any:
        tool = self._tool
        context = {tool.context_parameter: self._context} if tool.context_parameter else {}
        return tool.function(**tool.check(self._arguments), **context)

    def _run_sync(self) -> Outcome:
        return succeeded(self._invoke())

    async def _run_async(self) -> Outcome:
        return await succeeded_async(await self._invoke())
