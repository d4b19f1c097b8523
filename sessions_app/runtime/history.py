"""The turns that a model is sent: valid for a strict server whatever happened in them, and few enough."""

from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ..conf import Model
from ..protocol.text import estimate_tokens
from ..protocol.transcript import Call, Step, Turn
from ..tools import Tool
from ..tools.outcome import clipped

CAUSED_BY_CONTENT = frozenset({"context_length", "content_filter", "model_refused"})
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
        current = self._sendable(current)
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
        turn = self._sendable(turn)
        if refused and not turn.steps:
            return None
        if refused or shorten:
            for call in (call for step in turn.steps for call in step.calls):
                filtered = turn.error_code == "content_filter"
                call.output = FILTERED_OUTPUT if filtered else clipped(call.output, REFUSED_OUTPUT_BYTES)
        if not turn.steps or turn.steps[-1].calls:
            turn.steps.append(Step(text=NO_ANSWER))
        return turn

    def _sendable(self, turn: Turn) -> Turn:
        steps = [
            Step(
                step.reasoning if turn.used_tools else "",  # no server reads other turns'
                step.text if step.text.strip() else "",
                [_sendable_call(call) for call in step.calls],
                step.extra,
            )
            for step in turn.steps
            if step.calls or step.text.strip()
        ]
        return replace(turn, steps=steps)


def _sendable_call(call: Call) -> Call:
    arguments = call.input if isinstance(call.input, dict) else {}
    return replace(call, input=arguments, output=call.output if call.output.strip() else NO_OUTPUT)


def _turn_tokens(turn: Turn) -> int:
    # Without the extras: a signature is long, and is not read as text.
    steps = [
        (step.reasoning, step.text, [(call.id, call.name, call.input, call.output) for call in step.calls])
        for step in turn.steps
    ]
    return _tokens((turn.prompt, steps))


def _tokens(value: object) -> int:
    return estimate_tokens(len(msgspec.json.encode(value)))
