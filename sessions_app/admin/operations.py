"""A session's journal as its page shows it: the instructions, and what its run did."""

from typing import NamedTuple
from uuid import UUID

import msgspec

from ..protocol.journal import Began, Ended, Requested, Used, cost_of
from ..store.journal import Journal
from .base import clipped, json_text, money

RESULT_LENGTH = 300
# What a run says or puts out is in the timeline already.
KINDS = {
    "step": "step",
    "call": "tool",
    "question": "question",
    "reply": "the model's reply",
    "producer": "producer",
}


class Operation(NamedTuple):
    title: str
    outcome: str
    failed: bool = False
    after: int | None = None  # the id of the event after which it began


def journal_of(session_id: UUID) -> tuple[Journal, str]:
    """The journal, and what is wrong with it."""
    try:
        return Journal.read(session_id), ""
    except msgspec.DecodeError:
        return Journal(), "Its journal is damaged."


def operations(journal: Journal, live: bool) -> list[Operation]:
    """Each step, call, question and request to a model, in the order in which they began."""
    endings = {ended.of: ended for _, ended in journal.all(Ended)}
    uses = {used.of: used for _, used in journal.all(Used)}
    unended = "under way" if live else "did not end"
    found = []
    for number, entry in journal.entries.items():
        if isinstance(entry, Requested):
            outcome = _use(entry, uses[number]) if number in uses else unended
            found.append(Operation(f"request to {entry.model}", outcome))
        elif isinstance(entry, Began) and entry.kind in KINDS:
            name = entry.name.partition("\n")[0] if entry.kind in ("step", "call") else ""
            ended = endings.get(number)
            outcome = clipped(_outcome(entry, ended), RESULT_LENGTH) if ended else unended
            found.append(
                Operation(f"{KINDS[entry.kind]} {name}", outcome, bool(ended and ended.fault), entry.after)
            )
    return found


def _outcome(began: Began, ended: Ended) -> str:
    if ended.fault:
        return f"raised {ended.fault.type.rpartition(':')[2]}({json_text(ended.fault.args)[1:-1]})"
    if ended.dropped:
        return "given up by the run"
    # Only a step's result: a reply's holds what its provider wants back, such as signatures.
    return f"returned {json_text(ended.value)}" if began.kind == "step" else "ended"


def _use(request: Requested, used: Used) -> str:
    if not (usage := used.usage):
        return "refused, at no cost"
    about = "≈ " if usage.estimated else ""
    cost = money(cost_of(request, usage))
    return f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, cost {cost}"
