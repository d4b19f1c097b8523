"""The turns that a model is sent: valid for a strict server whatever happened in them, and few enough."""

import re
from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ..conf import Model
from ..protocol.text import estimate_tokens
from ..protocol.transcript import Call, Step, Turn
from ..providers.failures import CAUSED_BY_CONTENT
from ..tools import Tool
from ..tools.definition import portable_name
from ..tools.outcome import clipped

NO_ANSWER = "(This answer was interrupted.)"
NO_OUTPUT = "(No output.)"
FILTERED_OUTPUT = "(The call has ended. Its output is left out.)"
REFUSED_OUTPUT_BYTES = 1000
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")
MOST_RESERVED_TOKENS = 8192


class History:
    def __init__(self, model: Model, tools: Iterable[Tool], earlier: Sequence[Turn]) -> None:
        self.omitted = 0  # of the oldest turns
        self._model = model
        self._call_ids: set[str] = set()
        # The output that overfilled a request may be any earlier turn's.
        overfull = max(
            (n for n, turn in enumerate(earlier) if turn.error_code == "context_length"), default=0
        )
        closed = (self._closed(turn, shorten=n < overfull) for n, turn in enumerate(earlier))
        self._earlier = deque((turn, _turn_tokens(turn)) for turn in closed if turn is not None)
        offered = [(tool.name, tool.description, tool.parameters) for tool in tools]
        self._tokens = _tokens((model.system_prompt, offered)) + sum(size for _, size in self._earlier)

    def ending_with(self, current: Turn) -> tuple[list[Turn], int]:
        """The turns to send, and an estimate of the request's tokens. The current turn is never left out."""
        current = self._sendable(current, set(self._call_ids))
        needed = _turn_tokens(current)
        if self._model.context_tokens:
            room = self._model.context_tokens - self._reserved_for_reply() - needed
            while self._earlier and self._tokens > room:
                self._tokens -= self._earlier.popleft()[1]
                self.omitted += 1
        return [*(turn for turn, _ in self._earlier), current], self._tokens + needed

    def _reserved_for_reply(self) -> int:
        limits = [self._model.params.get(name) for name in OUTPUT_LIMITS]
        usual = min(self._model.context_tokens // 4, MOST_RESERVED_TOKENS)
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), usual)

    def _closed(self, turn: Turn, shorten: bool) -> Turn | None:
        """An ended turn, with the model's text last, so that the roles alternate."""
        # What a server refused once, it would refuse in every later request.
        refused = turn.error_code in CAUSED_BY_CONTENT
        turn = self._sendable(turn, self._call_ids)
        if refused and not turn.steps:
            return None
        if refused or shorten:
            for call in (call for step in turn.steps for call in step.calls):
                filtered = turn.error_code == "content_filter"
                call.output = FILTERED_OUTPUT if filtered else clipped(call.output, REFUSED_OUTPUT_BYTES)
        if not turn.steps or turn.steps[-1].calls:
            turn.steps.append(Step(text=NO_ANSWER))
        return turn

    def _sendable(self, turn: Turn, call_ids: set[str]) -> Turn:
        # Reasoning, signatures and call ids mean something only to the model that made them.
        own = turn.model == self._model.name
        steps = [
            Step(
                step.reasoning if own and turn.used_tools else "",  # no server reads other turns'
                step.text if step.text.strip() else "",
                [_sendable_call(call, own, call_ids) for call in step.calls],
                step.extra if own else None,
            )
            for step in turn.steps
            if step.calls or step.text.strip()
        ]
        return replace(turn, steps=steps)


def _sendable_call(call: Call, own: bool, taken: set[str]) -> Call:
    reusable = own and call.provider_id not in taken and re.fullmatch(r"[!-~]+", call.provider_id)
    call_id = call.provider_id if reusable else call.id
    taken.add(call_id)
    arguments = call.input if isinstance(call.input, dict) else {}
    output = call.output if call.output.strip() else NO_OUTPUT
    return Call(
        call_id, portable_name(call.name), arguments, call.status, output, extra=call.extra if own else None
    )


def _turn_tokens(turn: Turn) -> int:
    # Without the extras: a signature is long, and is not read as text.
    steps = [
        (step.reasoning, step.text, [(call.id, call.name, call.input, call.output) for call in step.calls])
        for step in turn.steps
    ]
    return _tokens((turn.prompt, steps))


def _tokens(value: object) -> int:
    return estimate_tokens(len(msgspec.json.encode(value)))
