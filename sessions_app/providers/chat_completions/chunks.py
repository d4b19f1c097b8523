"""The parts of a chunk that are used. Servers differ in what they leave out or send as null."""

import json
from typing import Any

import msgspec


class Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None  # a piece of JSON text; from some servers, a whole object


class CallPiece(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None


class Message(msgspec.Struct, gc=False):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[CallPiece] | None = None
    extra_content: Any = None
    annotations: Any = None


class Choice(msgspec.Struct, gc=False):
    delta: Message | None = None
    message: Message | None = None  # from a server that does not stream
    finish_reason: str | None = None
    error: Any = None


class PromptCounts(msgspec.Struct, gc=False):
    cached_tokens: int | None = None


class Counts(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: PromptCounts | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cached_tokens: int | None = None  # Moonshot


class Chunk(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Counts | None = None
    object: Any = None
    message: Any = None  # where `object` is "error"
    error: Any = None
    citations: Any = None
    search_results: Any = None


decode = msgspec.json.Decoder(Chunk).decode


def decode_leniently(data: bytes) -> Chunk:
    """For what `decode` refuses, such as half a surrogate pair. Raises `ValueError`."""
    try:
        parsed = json.loads(data.decode(errors="replace"), strict=False)
        return msgspec.convert(parsed, Chunk, strict=False)
    except (RecursionError, msgspec.ValidationError) as error:
        raise ValueError from error
