"""From whatever a `PRODUCER` generator yields to an event that can be stored, or to an error."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ...protocol.events import Data, Delta, Done, Error, ToolResult, ToolStart, Usage
from ...protocol.text import clean_json
from ...providers.base import ProviderError, Working
from ...tools.arguments import MOST_BYTES, MOST_DEPTH, nested_too_deeply
from ...tools.outcome import bounded
from ...tools.output import ToolOutput
from .emitted import Extra, checked_data

MOST_TOKENS = 10**12

Yielded = Delta | ToolStart | ToolResult | Usage | Working | Done | Error | Data | Extra


class BadProducer(ProviderError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The producer {fault}.", "bad_producer")


def checked(event: object) -> Yielded:
    if isinstance(event, Delta) and not isinstance(event.delta, str):
        raise BadProducer(f"yielded a delta that is a {type(event.delta).__name__}, not a string")
    if isinstance(event, Delta | Working | Extra):
        return event
    if isinstance(event, Data):
        try:
            return checked_data(event)
        except TypeError as error:
            raise BadProducer(f"yielded wrong Data ({error})") from None
    if isinstance(event, ToolStart):
        call = _as_stored(event)
        large = len(msgspec.json.encode(call.input)) > MOST_BYTES
        if large or not isinstance(call.input, dict | None) or nested_too_deeply(call.input):
            raise BadProducer(
                f"gave a call input that is no dict of at most {MOST_BYTES:,} bytes and {MOST_DEPTH} levels"
            )
        return ToolStart(call.tool_call_id, call.name, call.input or {})
    if isinstance(event, ToolResult):
        output: Any = event.output
        if isinstance(output, ToolOutput):  # which is read later, on a thread
            return replace(_as_stored(ToolResult(event.tool_call_id, event.status, "")), output=output)
        result = _as_stored(event)
        return ToolResult(result.tool_call_id, result.status, bounded(result.output))
    if isinstance(event, Usage):
        return possible(_as_stored(event))
    if isinstance(event, Done | Error):
        ending = _as_stored(event)
        if ending.usage:
            possible(ending.usage)
        return ending
    raise BadProducer(
        f"yielded a {type(event).__name__}, but may yield only TextDelta, ReasoningDelta,"
        " ToolStart, ToolResult, Source, Card, File, Data, Usage, Working, Done and Error"
    )


def possible(usage: Usage) -> Usage:
    counts = (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)
    if min(counts) < 0 or sum(counts) > MOST_TOKENS:
        raise BadProducer("reported an impossible number of tokens")
    return usage


def _as_stored[Kind: msgspec.Struct](event: Kind) -> Kind:
    """The event as a reader of the log would get it. Making one checks none of its fields."""
    try:
        plain: Any = clean_json(msgspec.to_builtins(event))
        return msgspec.json.decode(msgspec.json.encode(plain), type=type(event))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadProducer(f"yielded a {type(event).__name__} that cannot be stored: {error}") from None
