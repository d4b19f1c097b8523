"""What every protocol's encoder shares: a fold, which says when parts open, grow and close."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec

from ...models import Session
from ...protocol import events
from ...protocol.answer import Answer, Failure, Part, Prose, ReasoningPart, TextPart
from ...protocol.fold import Fold
from ...protocol.phases import LIVE_PHASES, InvalidLog, Phase
from .calls import Call

Json = dict[str, Any]

HISTORY = b"\0"  # in a frame: where the earlier turns go, as it is sent. JSON never holds this byte.
LOST = Failure("The answer was deleted before its end.", "deleted")
DAMAGED = Failure("The answer's log is damaged.", "damaged_log")


class Encoder(ABC):
    """Turns what follows `answer` in a log into one stream of frames, without any I/O.

    The stream ends when the answer does, or when it waits for its user: each of these protocols
    sends a decision, or the answer to a question, as a new request.
    """

    def __init__(self, session: Session, answer: Answer | None = None, site: str = "/") -> None:
        self.session = session
        self._site = site  # see `items.site_of`
        self.over = self._begun = False
        self._queued = (answer or session).phase == Phase.QUEUED
        if answer and self._queued:  # only the row knows that phase, and no event ends it
            answer = msgspec.structs.replace(answer, phase=Phase.STREAMING, parts=[])
        self._fold = Fold(answer)
        self._prose: Prose | None = None  # the part that is open
        self._frames: list[bytes] = []
        self._shown_phase = self.phase

    @property
    def cursor(self) -> int:
        return self._fold.last_id

    @property
    def open_calls(self) -> list[Call]:
        calls = [*map(Call.of, self._fold.open_calls), *map(Call.of, self._fold.open_questions)]
        return sorted(calls, key=lambda call: int(call.first_event_id))

    @property
    def asked(self) -> list[Call]:
        """What the user has to decide or answer."""
        return [call for call in self.open_calls if call.asks_user]

    @property
    def waiting(self) -> bool:
        return self._fold.phase is Phase.WAITING and bool(self.asked)

    @property
    def phase(self) -> Phase:
        """While the stream goes on: `waiting` then means that only an approver can move the answer on."""
        if self._queued and self.cursor <= 1:
            return Phase.QUEUED
        return Phase.WAITING if self._fold.phase is Phase.WAITING and not self.asked else Phase.STREAMING

    def take(self) -> bytes:
        """The frames that were made since the last call."""
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def begin(self) -> None:
        """Harmless to repeat."""
        if not self._begun:
            self._begun = True
            self._on_begin()
            self._end_if_ended()

    def apply(self, records: Iterable[events.Record]) -> None:
        # A client repaints for each frame, so deltas that arrive together leave as one.
        for _, run in groupby(records, lambda record: record.type):
            deltas: list[str] = []
            try:
                for record in run:
                    self._apply(record.id, record.event, deltas)
            except InvalidLog, msgspec.DecodeError:
                self._send_deltas(deltas)
                self.lose(DAMAGED)
                return
            self._send_deltas(deltas)
        if not self.over and self._shown_phase != (phase := self.phase):
            self._shown_phase = phase
            self._on_phase()

    def pause(self) -> None:
        self.over = True
        self._close_prose()
        self._on_pause()

    def lose(self, why: Failure = LOST) -> None:
        """The log stops short. No client minds a stream that just ends, so this one fails."""
        self._end(msgspec.structs.replace(self._fold.answer, phase=Phase.FAILED, error=why))

    def _apply(self, event_id: int, event: events.Event, deltas: list[str]) -> None:
        if isinstance(event, events.Delta):
            self._grow(event_id, event)
            deltas.append(event.delta)
        elif isinstance(event, events.Aside):  # the open part stays open, so its text has no break
            self._fold.apply(event_id, event)
            self._on_aside(event)
        else:
            self._settle(event_id, event)

    def _send_deltas(self, deltas: list[str]) -> None:
        if deltas and self._prose:
            self._on_delta(self._prose, "".join(deltas))

    def _grow(self, event_id: int, event: events.Delta) -> None:
        self._fold.apply(event_id, event)
        if type(self._prose) is not (TextPart if isinstance(event, events.TextDelta) else ReasoningPart):
            self._close_prose()
            part = self._fold.answer.parts[-1]
            assert isinstance(part, Prose)
            self._open_prose(part)

    def _settle(self, event_id: int, event: events.Event) -> None:
        before = list(self._fold.answer.parts) if isinstance(event, events.Recovered) else []
        self._fold.apply(event_id, event)
        self._close_prose(whole=not isinstance(event, events.Recovered | events.Cancelled | events.Error))
        if isinstance(event, events.ToolEvent):
            self._on_call(Call.of(self._fold.calls[event.tool_call_id]))
        elif isinstance(event, events.InputEvent):
            self._on_call(Call.of(self._fold.questions[event.request_id]))
        elif before and (withdrawn := _ids(before) - _ids(self._fold.answer.parts)):
            self._on_withdrawal(withdrawn)
        self._end_if_ended()

    def _retell(self, parts: Iterable[Part]) -> None:
        """Encode parts from before the cursor. The last stays open if deltas may add to it."""
        for part in parts:
            self._close_prose()
            if isinstance(part, Prose):
                self._open_prose(part)
                self._on_delta(part, part.text)
            else:
                self._on_call(Call.of(part))
        if not self._fold.growing:
            self._close_prose()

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
    def _on_call(self, call: Call) -> None:
        """The call is new, or has a new status."""

    @abstractmethod
    def _on_aside(self, event: events.Aside) -> None: ...

    @abstractmethod
    def _on_phase(self) -> None:
        """`phase` has changed. How often this is called depends on how the log was read."""

    @abstractmethod
    def _on_withdrawal(self, first_event_ids: set[str]) -> None:
        """These parts were taken back. All of them are prose, but calls may have come after them."""

    @abstractmethod
    def _on_pause(self) -> None: ...

    @abstractmethod
    def _on_end(self, answer: Answer) -> None: ...


def frame(frame_type: str, **fields: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode({"type": frame_type, **fields})


def facts_of(answer: Answer) -> Json:
    """What none of these protocols has a place for, in a snapshot's names. They refuse null fields."""
    facts = {"resumptions": answer.resumptions or None, "answeredBy": answer.answered_by}
    if answer.phase not in LIVE_PHASES:
        facts |= {"output": answer.output, "stoppedBy": answer.stopped_by}
    return {name: value for name, value in facts.items() if value is not None}


def _ids(parts: Iterable[Part]) -> set[str]:
    return {part.first_event_id for part in parts}
