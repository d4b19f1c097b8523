"""From whatever a host project's generator yields to a valid log, or to an error that says why not."""

from typing import Any, TypeVar

import msgspec

from ..protocol.events import Delta, Done, Error, Note, ToolResult, ToolStart, Usage
from ..protocol.fold import ToolPart
from ..protocol.text import byte_length, clean_json
from ..providers.base import ProviderError, Working
from ..store.writer import Log
from ..tools.arguments import MOST_BYTES, MOST_DEPTH, parse_arguments
from ..tools.definition import ToolError
from ..tools.outcome import bounded
from .calls import new_call_id
from .lease import Lease
from .step import check_size, say

MOST_CALLS = 1000
MOST_TOKENS = 10**12

Yielded = TypeVar("Yielded", bound=msgspec.Struct)


class BadProducer(ProviderError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The producer {fault}.", "bad_producer")


class Recorder:
    """After a takeover the generator starts afresh, but the log keeps all up to its last tool event.

    So that this is not said twice, deltas are held back until each kept call has come again, and
    dropped as it does. A call that is new ends that: this run goes another way.
    """

    def __init__(self, log: Log, lease: Lease) -> None:
        self.usage: Usage | None = None
        self._log = log
        self._lease = lease
        self._ending: Done | Error | None = None
        self._open: dict[str, str] = {}  # from the generator's id of a call to ours
        self._kept = [part for part in log.progress.fold.answer.parts if isinstance(part, ToolPart)]
        self._answered: set[str] = set()  # calls that came again, and whose result the log has
        self._held: list[Delta] = []
        self._calls = len(self._kept)
        self._bytes = 0

    async def record(self, event: object) -> bool:
        """Return whether it counts as progress."""
        if self._ending:
            raise BadProducer(f"yielded a {type(event).__name__} after its ending")
        match event:
            case _ if isinstance(event, Delta):
                return await self._say(event)
            case ToolStart():
                await self._start(_checked(event, ToolStart))
            case ToolResult():
                await self._finish(_checked(event, ToolResult))
            case Usage():
                self._use(_checked(event, Usage))
            case Done() | Error():
                self._end(_checked(event, Done) if isinstance(event, Done) else _checked(event, Error))
            case Working():
                pass
            case _:
                raise BadProducer(
                    f"yielded a {type(event).__name__}, but may yield only TextDelta, ReasoningDelta,"
                    " ToolStart, ToolResult, Usage, Working, Done and Error"
                )
        return True

    async def ending(self) -> Done | Error:
        await self._stop_repeating()
        ending = self._ending or Done("stop")
        if isinstance(ending, Done) and not self._calls and not self._log.settled().fold.answer.text.strip():
            raise ProviderError("The producer ended without any text.", "empty_answer")
        return ending

    async def _say(self, delta: Delta) -> bool:
        if not isinstance(delta.delta, str):
            raise BadProducer(f"yielded a delta that is a {type(delta.delta).__name__}, not a string")
        self._count(delta.delta)
        if delta.delta and (self._kept or self._answered):
            self._held.append(delta)
        elif delta.delta:
            await say(self._log, delta)
        return bool(delta.delta)

    async def _start(self, call: ToolStart) -> None:
        if call.tool_call_id in self._open:
            raise BadProducer("started a call with the id of one that is still open")
        name, arguments = call.name, _arguments(call)
        self._count(name + msgspec.json.encode(arguments).decode())
        if same := next((old for old in self._kept if (old.name, old.input) == (name, arguments)), None):
            self._kept.remove(same)
            self._held.clear()
            self._open[call.tool_call_id] = same.tool_call_id
            if same.output is not None:
                self._answered.add(same.tool_call_id)
            return
        if self._calls >= MOST_CALLS:
            raise ProviderError(f"The producer went past the limit of {MOST_CALLS:,} calls.", "tool_rounds")
        await self._stop_repeating()
        self._calls += 1
        note = None if self._open else Note(ends_step=True)
        call_id = self._open[call.tool_call_id] = new_call_id()
        self._log.append(ToolStart(call_id, name, arguments), note)
        # A call's start is stored, under the lease, before the generator goes on to run it.
        await self._log.committed()
        await self._lease.until_fresh()

    async def _finish(self, result: ToolResult) -> None:
        call_id = self._open.pop(result.tool_call_id, None)
        if not call_id:
            raise BadProducer("yielded a result for a call that is not open")
        output = bounded(result.output)
        self._count(output)
        if call_id in self._answered:
            self._answered.remove(call_id)
            self._held.clear()
        else:
            self._log.append(ToolResult(call_id, result.status, output))
            await self._log.committed()

    async def _stop_repeating(self) -> None:
        held, self._held, self._kept = self._held, [], []
        for delta in held:
            await say(self._log, delta)

    def _use(self, usage: Usage) -> None:
        total = self.usage + usage if self.usage else usage
        if (
            min(usage.input_tokens, usage.output_tokens) < 0
            or total.input_tokens + total.output_tokens > MOST_TOKENS
        ):
            raise BadProducer("reported an impossible number of tokens")
        self.usage = total

    def _end(self, ending: Done | Error) -> None:
        if isinstance(ending, Error):
            self._count(ending.message + ending.code)
        if ending.usage:
            self.usage = None  # an ending's usage is the whole answer's
            self._use(ending.usage)
        self._ending = ending

    def _count(self, text: str) -> None:
        self._bytes += byte_length(text)
        check_size(self._bytes)


def _arguments(call: ToolStart) -> dict[str, Any]:
    try:
        return parse_arguments(msgspec.json.encode(call.input).decode())
    except ToolError:
        raise BadProducer(
            f"gave a call input that is no dict of at most {MOST_BYTES:,} bytes and {MOST_DEPTH} levels"
        ) from None


def _checked(event: Any, kind: type[Yielded]) -> Yielded:
    """The event as a reader of the log would get it. Making one checks none of its fields."""
    try:
        return msgspec.json.decode(msgspec.json.encode(clean_json(msgspec.to_builtins(event))), type=kind)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadProducer(f"yielded a {kind.__name__} that cannot be stored: {error}") from None
