"""What a client sends to an answer that waits: decisions, answers to questions, and its tools' outputs."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple
from uuid import UUID

from ...errors import Refusal
from ...models import Decision
from ...store import decisions
from ...store.access import Caller
from ...tools.outcome import bounded
from .. import sessions
from .calls import as_text


class Verdict(NamedTuple):
    call_id: str
    approved: bool
    reason: str | None = None


class Value(NamedTuple):
    """The answer to a question."""

    call_id: str
    value: Any


class Declined(NamedTuple):
    call_id: str


class Output(NamedTuple):
    """Of a front end's tool."""

    call_id: str
    value: Any
    failed: bool = False


Reply = Verdict | Value | Declined | Output


def decide(caller: Caller, session_id: UUID, replies: Iterable[Reply]) -> None:
    """All are checked before any is stored. A repeat is dropped, so each call costs one write at most."""
    distinct = {(type(each), repr(each[:2])): each for each in replies}.values()
    checked = [_decision(caller, session_id, each) for each in distinct if not isinstance(each, Declined)]
    if len(checked) < len(distinct):  # a run cannot go on without its answer
        sessions.stop(caller, session_id)
        return
    for decision in checked:
        try:
            sessions.decide(decision)
        except Refusal as refusal:
            # The stream then shows that the call was not run, which frees the client from asking again.
            if refusal.code != "ended":
                raise


def conclude(caller: Caller, session_id: UUID, outputs: Iterable[Output]) -> None:
    """A new message replaces an answer that waits. What the client's tools gave it is still recorded."""
    distinct = {each.call_id: each for each in outputs}.values()
    if checked := [_decision(caller, session_id, each) for each in distinct]:
        with contextlib.suppress(Refusal):  # another request has answered or stopped it meanwhile
            decisions.record_and_cancel(checked)
        sessions.stop(caller, session_id)


def _decision(caller: Caller, session_id: UUID, given: Verdict | Value | Output) -> Decision:
    if isinstance(given, Value):
        return decisions.reply(caller, session_id, given.call_id, given.value)
    if isinstance(given, Output):
        text = "" if given.value is None else bounded(as_text(given.value))
        return decisions.output(caller, session_id, given.call_id, text, given.failed)
    return decisions.verdict(caller, session_id, given.call_id, given.approved, given.reason or "")
