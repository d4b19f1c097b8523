"""The earlier turns of a branch, each made valid for a strict server whatever happened in it."""

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ...models import Session
from ...protocol.text import estimate_tokens
from ...protocol.transcript import Call, Step, Turn
from ...store import db
from ...store.history import MOST_BYTES, newest_first
from ...tools.outcome import clipped
from .capacity import Whose
from .telling import left_out_of

NO_ANSWER = "(This answer was interrupted.)"
NO_OUTPUT = "(No output.)"
LEFT_OUT = "(Left out.)"
SHORT_OUTPUT_BYTES = 1000
FILE_NOTE_TOKENS = 60
MOST_TOKENS = estimate_tokens(MOST_BYTES)
REFUSALS = ("content_filter", "model_refused")


class Sized(msgspec.Struct):
    turn: Turn
    tokens: int  # estimated

    @classmethod
    def of(cls, turn: Turn) -> Sized:
        # Without the extras: a signature is long, and is not read as text.
        steps = [
            (
                step.reasoning,
                step.text,
                [(call.id, call.name, call.input, call.output) for call in step.calls],
            )
            for step in turn.steps
        ]
        # Of a file, only its name and a note. Its content gets the room that is left: see portions.py.
        notes = sum(FILE_NOTE_TOKENS + tokens_in(file.name) for file in turn.files)
        return cls(turn, tokens_in((turn.prompt, steps)) + notes)


class Past(msgspec.Struct):
    position: int  # in the branch
    whole: Sized
    short: Sized  # with its tools' outputs cut short

    @classmethod
    def of(cls, position: int, turn: Turn, keep_whole: bool = True) -> Past:
        short = Sized.of(with_outputs_cut(turn, SHORT_OUTPUT_BYTES))
        return cls(position, Sized.of(turn) if keep_whole and turn.used_tools else short, short)


class Cut(msgspec.Struct, frozen=True):
    """How many of the branch's oldest turns are left out, and what is told of them instead."""

    turns: int = 0
    summary: str = ""


class Earlier(msgspec.Struct):
    turns: list[Past] = []  # oldest first
    unread: int = 0  # the turns before those, which could not have fitted
    cut: Cut = Cut()  # as in the latest request that was accepted
    last_error: str = ""  # the code with which the newest turn ended
    files_told: set[str] = set()  # the ids of those that the user knows to have been left out

    def with_turns(self, turns: Sequence[Turn]) -> Earlier:
        told = filter(None, map(as_told, turns))
        return replace(self, turns=[Past.of(*each) for each in enumerate(told)], unread=0)


class Branch:
    """Read once for all the replies of a run, unless a model with more room is asked."""

    def __init__(self, session: Session) -> None:
        self.whose = Whose(session.conversation_id, session.owner_id)
        self._session = session
        self._earlier = Earlier()
        self._room = 0.0 if session.parent_id else math.inf

    async def within(self, room: float) -> Earlier:
        if not self._room or (self._earlier.unread and room > self._room):
            self._earlier, self._room = await db.read_long_patiently(_read, self._session, room), room
        return self._earlier


def _read(session: Session, room: float) -> Earlier:
    """Stops at the first turn with which the history would exceed `room`."""
    earlier, cut, short_tokens, held_bytes = Earlier(), None, 0, 0
    for number, stored in enumerate(newest_first(session)):
        if number == 0:
            earlier.last_error = stored.error_code
        earlier.files_told.update(left_out_of(stored.answer))
        if stored.was_turned_away or not (turn := as_told(stored.turn())):
            continue
        if cut is None and stored.answer.parts:
            cut = earlier.cut = Cut(stored.answer.omitted_turns, stored.answer.summary or "")
        held_bytes += stored.size
        past = Past.of(stored.position, turn, keep_whole=held_bytes <= 2 * MOST_BYTES)
        short_tokens += past.short.tokens
        if short_tokens > min(room, MOST_TOKENS):
            earlier.unread = stored.position + 1
            break
        earlier.turns.append(past)
    earlier.turns.reverse()
    return earlier


def as_told(turn: Turn) -> Turn | None:
    """What a server refused once, it would refuse in every later request."""
    if turn.error_code in REFUSALS:
        # The model must still know which tools ran, or it might run them again.
        calls = [Call(c.id, c.name, {}, c.status, LEFT_OUT) for step in turn.steps for c in step.calls]
        return closed(Turn(LEFT_OUT, [Step(calls=calls)])) if calls else None
    if turn.error_code == "context_length":
        return closed(with_outputs_cut(turn, SHORT_OUTPUT_BYTES)) if turn.steps else None
    return closed(turn)


def closed(turn: Turn) -> Turn:
    """With the model's text last, so that the roles alternate."""
    turn = sendable(turn)
    if not turn.steps or turn.steps[-1].calls:
        turn.steps.append(Step(text=NO_ANSWER))
    return turn


def sendable(turn: Turn) -> Turn:
    """Without empty messages or broken arguments."""

    def call(call: Call) -> Call:
        arguments = call.input if isinstance(call.input, dict) else {}
        return replace(call, input=arguments, output=call.output if call.output.strip() else NO_OUTPUT)

    steps = [
        replace(
            step,
            reasoning=step.reasoning if turn.used_tools else "",  # no server reads other turns'
            text=step.text if step.text.strip() else "",
            calls=list(map(call, step.calls)),
        )
        for step in turn.steps
        if step.calls or step.text.strip()
    ]
    return replace(turn, steps=steps)


def with_outputs_cut(turn: Turn, most_bytes: int) -> Turn:
    steps = [
        replace(step, calls=[replace(call, output=clipped(call.output, most_bytes)) for call in step.calls])
        for step in turn.steps
    ]
    return replace(turn, steps=steps)


def tokens_in(value: object) -> int:
    return estimate_tokens(len(msgspec.json.encode(value)))
