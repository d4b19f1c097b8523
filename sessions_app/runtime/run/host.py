"""Running the host's code as its request would have: in its language, its time zone and `activate`."""

import contextlib
import contextvars
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.utils import timezone, translation

from ... import assistants
from ...assistants import Assistant
from ...conf import config
from ...models import Session
from ...store import uploads
from ...tools.jobs import Around, Job
from ...tools.output import file_keeper
from ...tools.threads import HostThread, Whose
from ..services import Services

logger = logging.getLogger(__name__)

Variables = dict[contextvars.ContextVar[Any], Any]


class Host:
    """Starts one session's hooks, tools and steps, each on a thread or in a task of its own."""

    def __init__(self, assistant: Assistant, run: Any, session: Session, services: Services) -> None:
        self._assistant = assistant
        self._run = run
        self._session = session
        self._services = services
        user = "background" if session.background else session.owner_id
        self._whose = Whose(user, session.id, session.guest_marks)
        self._around: Around | None = None
        # One for all hooks, which mostly follow each other, so that they share a database connection.
        self._hook_thread = HostThread(services.hook_threads, self._whose, lend=True)

    def start(self, name: str, function: Callable[[], Any], is_async: bool, lend: bool = False) -> Job:
        """A tool or a step."""
        thread = HostThread(self._services.tool_threads, self._whose, lend)
        job = Job(name, function, is_async, thread, self._enter)
        job.task.add_done_callback(lambda _: thread.shutdown())
        return job

    def start_answer(self, function: Callable[[], Any]) -> Job:
        return self.start(f"session={self._session.id} Its answer", function, is_async=True, lend=True)

    async def hook(self, name: str, *args: Any) -> Any:
        method = getattr(self._assistant, name)
        if not assistants.overrides(self._assistant, name):
            return method(self._run, *args)
        return await self.call(method, self._run, *args)

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Brief code that is not stored, such as a hook."""
        name = f"session={self._session.id} {getattr(function, '__qualname__', 'A hook')}"
        job = Job(
            name,
            partial(function, *args, **kwargs),
            inspect.iscoroutinefunction(function),
            self._hook_thread,
            self._enter,
        )
        try:
            while not job.task.done():
                began = job.began  # the wait for a thread does not count
                if not await job.result(config().tool_seconds) and began and not job.task.done():
                    raise TimeoutError(f"{name} took longer than TOOL_SECONDS.")
        finally:
            job.dismiss()
        result = job.task.result()
        return result.unwrap()

    @contextlib.asynccontextmanager
    async def active(self) -> AsyncIterator[None]:
        """Set up the current task, from which every job inherits its context variables.

        A context manager may also bind its state to a thread or a connection, so each thread that
        runs the host's code enters a fresh one too.
        """
        file_keeper.set(partial(uploads.hand_over, self._session))
        asked = self._session.asked
        if asked.language:
            translation.activate(asked.language)
        if asked.time_zone:
            timezone.activate(asked.time_zone)
        if not assistants.overrides(self._assistant, "activate"):
            yield
            return
        manager, context, variables = await self.call(self._enter_for_tasks)
        if context is None:
            async with manager:
                yield
            return
        self._around = self._manager
        try:
            # Through asgiref, which hands the values of its `Local` from one thread to another.
            await sync_to_async(_set_all, thread_sensitive=False)(variables)
            yield
        finally:
            # Not awaited, since this task may be being cancelled.
            leave = partial(_leave, manager, context)
            Job("Leaving `activate`", leave, False, self._hook_thread)

    def _enter(self) -> Any:
        return self._around() if self._around else contextlib.nullcontext()

    def _manager(self) -> Any:
        activate = self._assistant.activate
        manager = (async_to_sync(activate) if inspect.iscoroutinefunction(activate) else activate)(self._run)
        if not hasattr(manager, "__enter__") and not isinstance(manager, AbstractAsyncContextManager):
            raise TypeError(f"{type(self._assistant).__name__}.activate must return a context manager.")
        return manager

    def _enter_for_tasks(self) -> tuple[Any, contextvars.Context | None, Variables]:
        """On a thread, since it may use the ORM; and in a context that can be entered again to leave it."""
        before, context = contextvars.copy_context(), contextvars.copy_context()
        manager = context.run(self._manager)
        if not hasattr(manager, "__enter__"):
            return manager, None, {}
        context.run(manager.__enter__)
        changed = {
            key: value for key, value in context.items() if key not in before or before[key] is not value
        }
        return manager, context, changed


def _set_all(variables: Variables) -> None:
    for variable, value in variables.items():
        variable.set(value)


def _leave(manager: Any, context: contextvars.Context) -> None:
    try:
        context.run(manager.__exit__, None, None, None)
    except Exception:  # what it bound to the thread that entered it has ended with that thread
        logger.debug("Leaving `activate` on another thread failed.", exc_info=True)
