"""`run.ask`: a question to the user, which waits as an approval does."""

import asyncio
import hashlib
import secrets
from typing import Any

from ...protocol.events import InputRequest, InputResult
from ...protocol.text import clean
from . import closing
from .operations import Operations
from .values import Misfit, Shape, as_json


async def ask(operations: Operations, question: str, kind: Any) -> Any:
    if not isinstance(question, str) or not question.strip():
        raise TypeError("A question must be a string that is not blank.")
    shape, wording = Shape(kind), question
    while True:
        try:
            return shape.fit(await _ask_once(operations, question, wording, shape.schema))
        except Misfit as misfit:  # it fits the schema, but a validator of the type refuses it
            wording = f"{question}\n\n{misfit}"


async def _ask_once(operations: Operations, question: str, wording: str, schema: dict[str, Any]) -> Any:
    # An answer to one question must never be taken for the answer to another.
    name = f"\n{hashlib.sha256(clean(question).encode()).hexdigest()[:16]}"
    operation = operations.operation("question", name, _new_id())
    request_id = operation.began.ref

    async def wait() -> None:
        if operation.is_new:
            operations.log.append(InputRequest(request_id, wording, as_json(schema)))
        await _wait(operations, request_id, operation.is_new, may_pause=True)

    await operation.perform(wait)
    return as_json(operations.log.progress.fold.questions[request_id].value)


async def ask_from_tool(operations: Operations, question: str, schema: dict[str, Any]) -> Any:
    """A tool that is running cannot be paused, so this question holds its worker and the tool's time."""
    operations.leave_if_stopping()
    operations.log.append(InputRequest(request_id := _new_id(), question, as_json(schema)))
    await _wait(operations, request_id, just_asked=True, may_pause=False)
    return as_json(operations.log.progress.fold.questions[request_id].value)


async def _wait(operations: Operations, request_id: str, just_asked: bool, may_pause: bool) -> None:
    try:
        decision = await operations.decision(request_id, just_asked, may_pause)
    except asyncio.CancelledError:
        if not operations.stopping:  # otherwise it is closed by the ending, or stays for the next worker
            operations.log.append(InputResult(request_id, "unanswered"))
        raise
    operations.leave_if_stopping()
    operations.log.append(closing.answered(decision))


def _new_id() -> str:
    return f"input_{secrets.token_hex(6)}"
