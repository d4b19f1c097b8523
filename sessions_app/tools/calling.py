"""One call of a tool, within its time. Every fault becomes an outcome."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

from ..conf import config
from .definition import Tool, ToolContext
from .jobs import Job, Result
from .outcome import Outcome, failed, succeeded, succeeded_async
from .progress import Reporter, reporter

QUESTION_SECONDS = 600  # a running tool cannot be paused, so it holds its worker while it waits

StartJob = Callable[[str, Callable[[], Any], bool], Job]  # from a name, a function, and whether it is async


class RunningCall:
    """One call of a tool, from its start until it returns, times out or is stopped."""

    def __init__(
        self, tool: Tool, arguments: dict[str, Any], context: ToolContext, start: StartJob, report: Reporter
    ) -> None:
        self._tool = tool
        self._arguments = arguments
        self._context = replace(context, ask=self._ask, progress=report)
        self._ask_user = context.ask
        self._seconds = tool.timeout or config().tool_seconds
        self._open_questions = 0
        self._deadline = monotonic() + self._seconds
        is_async = inspect.iscoroutinefunction(tool.function)
        name = f"session={context.session_id} The tool {tool.name}"
        token = reporter.set(report)  # the job copies it, for tools that have no context
        self.job = start(name, self._run_async if is_async else self._run_sync, is_async)
        reporter.reset(token)

    async def outcome(self) -> Outcome:
        result = await self.job.result(self._seconds)
        while not self.job.task.done() and (left := self._deadline - monotonic()) > 0:
            result = await self.job.result(min(left, self._seconds))  # an answer brings the deadline nearer
        return self._outcome_of(result) or await self.stop() or self._overdue(self._seconds)

    async def _ask(self, question: str, schema: dict[str, Any]) -> Any:
        """A person is slower than any tool, so the call's time starts again with their answer."""
        self._open_questions += 1
        self._deadline = monotonic() + QUESTION_SECONDS + self._seconds
        try:
            async with asyncio.timeout(QUESTION_SECONDS):
                return await self._ask_user(question, schema)
        except TimeoutError:
            return None
        finally:
            self._open_questions -= 1
            if not self._open_questions:
                self._deadline = monotonic() + self._seconds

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
        if self.job.running or self._tool.remote:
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
