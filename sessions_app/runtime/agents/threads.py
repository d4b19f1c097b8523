"""Where an agent's synchronous tools and hooks run."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from asgiref.sync import sync_to_async


class HostExecutor(Executor):
    """Sends them to the thread of the current call or answer, which is counted and inside `activate`."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # pydantic-ai submits `context.run`, which would hide what the thread has set up, such as the
        # language. asgiref carries the same context over by itself.
        function, *rest = (
            args if isinstance(getattr(fn, "__self__", None), contextvars.Context) else (fn, *args)
        )
        work = sync_to_async(function)(*rest, **kwargs)
        return asyncio.run_coroutine_threadsafe(work, asyncio.get_running_loop())
