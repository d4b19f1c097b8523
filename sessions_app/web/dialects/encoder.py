"""What every protocol's encoder shares: a fold, which says when parts open, grow and close."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec

from ...models import Session
from ...protocol import events
from ...protocol.fold import Answer, Failure, Fold, Part, ReasoningPart, TextPart, ToolPart
from ...protocol.phases import LIVE_PHASES, Phase

Json = dict[str, Any]
Prose = TextPart | ReasoningPart

HISTORY = b"\0"  # in a frame: where the earlier turns go, as it is sent. JSON never holds this byte.
LOST = Failure("The answer was deleted before its end.", "deleted")


class Encoder(ABC):
    """Turns what follows `answer` in a log into one stream of frames, without any I/O.

    The stream ends when the answer does, or when it waits for approvals: each of these protocols
    sends a decision as a new request.
    """

    def __init__(self, session: Session, answer: Answer | None = None) -> None:
        self.session = session
        self.over = False
        self._fold = Fold(answer)
        self._prose: Prose | None = None  # the part that is open
        self._frames: list[bytes] = []

    @property
    def cursor(self) -> int:
        return self._fold.last_id

    @property
    def waiting(self) -> bool:
        return self._fold.phase is Phase.WAITING

    @property
    def open_calls(self) -> list[ToolPart]:
        return self._fold.open_calls

    def take(self) -> bytes:
        """The frames that were made since the last call."""
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def begin(self) -> None:
        self._on_begin()
        self._end_if_ended()

    def apply(self, records: list[events.Record]) -> None:
        # A client repaints for each frame, so deltas that arrive together leave as one.
        for _, run in groupby(records, lambda record: record.type):
            deltas = []
            for record in run:
                if isinstance(event := record.event, events.Delta):
                    self._grow(record.id, event)
                    deltas.append(event.delta)
                else:
                    self._settle(record.id, event)
            if deltas and self._prose:
                self._on_delta(self._prose, "".join(deltas))

    def pause(self) -> None:
        self.over = True
        self._close_prose()
        self._on_pause()

    def lose(self, why: Failure = LOST) -> None:
        """The log stops short. No client minds a stream that just ends, so this one fails."""
        self._end(msgspec.structs.replace(self._fold.answer, phase=Phase.FAILED, error=why))

    def _grow(self, event_id: int, event: events.Delta) -> None:
        self._fold.apply(event_id, event)
        if type(self._prose) is not (TextPart if isinstance(event, events.TextDelta) else ReasoningPart):
            self._close_prose()
            part = self._fold.answer.parts[-1]
            assert isinstance(part, Prose)
            self._open_prose(part)

    def _settle(self, event_id: int, event: events.Event) -> None:
        before = len(self._fold.answer.parts)
        self._fold.apply(event_id, event)
        self._close_prose(whole=not isinstance(event, events.Recovered | events.Cancelled | events.Error))
        parts = self._fold.answer.parts
        if isinstance(event, events.ToolEvent):
            calls = (part for part in reversed(parts) if isinstance(part, ToolPart))
            self._on_call(next(call for call in calls if call.tool_call_id == event.tool_call_id))
        elif len(parts) < before:
            self._on_withdrawal(before - len(parts))
        self._end_if_ended()

    def _retell(self, parts: Iterable[Part]) -> None:
        """Encode parts from before the cursor. The last stays open if deltas may add to it."""
        for part in parts:
            self._close_prose()
            if isinstance(part, ToolPart):
                self._on_call(part)
            elif isinstance(part, Prose):
                self._open_prose(part)
                self._on_delta(part, part.text)
        if self._prose and not self._unsettled(self._prose):
            self._close_prose()

    def _unsettled(self, part: Part) -> bool:
        return int(part.first_event_id) > int(self._fold.answer.settled_event_id)

    def _open_prose(self, part: Prose) -> None:
        self._prose = part
        self._on_open(part)

    def _close_prose(self, whole: bool = True) -> None:
        if part := self._prose:
            self._prose = None
            self._on_close(part, whole)

    def _end_if_ended(self) -> None:
        if self._fold.phase not in LIVE_PHASES:
            self._end(self._fold.answer)

    def _end(self, answer: Answer) -> None:
        self.over = True
        self._close_prose(whole=False)
        self._on_end(answer)

    def _send(self, frame_type: str, **fields: Any) -> None:
        self._frames.append(frame(frame_type, **fields))

    @abstractmethod
    def _on_begin(self) -> None: ...

    @abstractmethod
    def _on_open(self, part: Prose) -> None: ...

    @abstractmethod
    def _on_delta(self, part: Prose, delta: str) -> None: ...

    @abstractmethod
    def _on_close(self, part: Prose, whole: bool) -> None: ...

    @abstractmethod
    def _on_call(self, call: ToolPart) -> None:
        """The call is new, or has a new status."""

    @abstractmethod
    def _on_withdrawal(self, count: int) -> None:
        """A takeover took back this many parts: the last ones, all of them prose."""

    @abstractmethod
    def _on_pause(self) -> None: ...

    @abstractmethod
    def _on_end(self, answer: Answer) -> None: ...


def frame(frame_type: str, **fields: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode({"type": frame_type, **fields})


def arguments_of(call: ToolPart) -> str:
    """The call's input as JSON text, or as the model wrote it if that was not a JSON object."""
    return call.input if isinstance(call.input, str) else msgspec.json.encode(call.input).decode()
