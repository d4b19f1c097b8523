"""A session's state machine, as the server knows it."""

from enum import StrEnum


class Phase(StrEnum):
    QUEUED = "queued"
    STREAMING = "streaming"
    WAITING = "waiting"
    CANCELLING = "cancelling"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Trigger(StrEnum):
    WORK = "work to do"
    WAIT = "only approvals and questions open"
    STOP = "DELETE"
    DONE = "done"
    CANCELLED = "cancelled"
    ERROR = "error"


TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.QUEUED: {
        Trigger.WORK: Phase.STREAMING,
        Trigger.STOP: Phase.CANCELLING,
    },
    Phase.STREAMING: {
        Trigger.WORK: Phase.STREAMING,
        Trigger.WAIT: Phase.WAITING,
        Trigger.STOP: Phase.CANCELLING,
        Trigger.DONE: Phase.COMPLETED,
        Trigger.CANCELLED: Phase.CANCELLED,
        Trigger.ERROR: Phase.FAILED,
    },
    Phase.WAITING: {
        Trigger.WORK: Phase.STREAMING,
        Trigger.WAIT: Phase.WAITING,
        Trigger.STOP: Phase.CANCELLING,
    },
    # The answer may end by itself before its worker hears of the cancel.
    Phase.CANCELLING: {
        Trigger.WORK: Phase.CANCELLING,
        Trigger.WAIT: Phase.CANCELLING,
        Trigger.STOP: Phase.CANCELLING,
        Trigger.DONE: Phase.COMPLETED,
        Trigger.CANCELLED: Phase.CANCELLED,
        Trigger.ERROR: Phase.FAILED,
    },
}

LIVE_PHASES = tuple(TRANSITIONS)


class InvalidLog(ValueError):
    """An event that cannot follow those before it."""


def advance(phase: Phase, trigger: Trigger) -> Phase:
    try:
        return TRANSITIONS[phase][trigger]
    except KeyError:
        raise InvalidLog(f"'{trigger}' cannot happen to a {phase} session") from None
