"""`run.step`: any function, run once, with its result stored off the wire."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from asgiref.sync import sync_to_async
from django.db.models import QuerySet

from ... import tracing
from ...conf import config
from ...errors import Interrupted
from ...protocol.text import clean
from . import speech
from .host import Host
from .operations import Operation, Operations
from .values import as_json

NAME_LENGTH = 200


async def step(
    operations: Operations, host: Host, name: str, function: Callable[[], Any], idempotent: bool
) -> Any:
    if not isinstance(name, str) or not 0 < len(name) <= NAME_LENGTH:
        raise TypeError(f"A step's name must be a string of 1 to {NAME_LENGTH} characters.")
    operation = operations.operation("step", clean(name))

    async def traced() -> Any:
        with tracing.span(f"step {operation.began.name}"):
            return await _carry_out(operations, host, operation, function, idempotent)

    return await operation.perform(traced)


async def _carry_out(
    operations: Operations, host: Host, operation: Operation, function: Callable[[], Any], idempotent: bool
) -> Any:
    name, ran_before, job = operation.began.name, operation.may_have_run, None
    if ran_before and not idempotent:
        raise Interrupted(
            f"The step {name} was interrupted. It may have taken effect, so it is not run again."
        )
    if ran_before:
        speech.withdraw_text_of(operations.log, operation)
    try:
        operation.mark(may_have_run=True)
        await operations.gate()
        is_async = inspect.iscoroutinefunction(function)
        work = partial(_run_async if is_async else _run_sync, function)
        job = host.start(f"session={operations.log.session.id} The step {name}", work, is_async)
        result = await job.result()
    except asyncio.CancelledError:
        if not (job and (result := await job.stop())):
            if not ran_before and not (job and job.began):
                operation.mark(may_have_run=False)
            raise
    if not result:
        raise Interrupted(f"The step {name} was cancelled.")
    value = result.unwrap()
    if len(msgspec.json.encode(value)) > (limit := config().max_answer_bytes):
        raise ValueError(f"The step {name} ran, but its result is larger than the limit of {limit:,} bytes.")
    return value


def _run_sync(function: Callable[[], Any]) -> Any:
    value = function()
    return _stored(value) if inspect.isawaitable(value) else as_json(value)


async def _run_async(function: Callable[[], Any]) -> Any:
    return await _stored(function())


async def _stored(awaitable: Any) -> Any:
    value = await awaitable
    return await sync_to_async(as_json)(value) if isinstance(value, QuerySet) else as_json(value)
