"""From turns to pydantic-ai's messages, and what of its reply is kept to be sent back."""

from collections.abc import Iterator
from typing import Any

import msgspec
from pydantic_ai import messages
from pydantic_core import to_json, to_jsonable_python

from ...protocol.request import File
from ...protocol.sources import Source
from ...protocol.transcript import Call, SentFile, Step, Turn
from ..base import ToolCall

PARTS: dict[str, Any] = {"text": messages.TextPart, "thinking": messages.ThinkingPart}
MARKS = ("id", "signature", "provider_name", "provider_details")
FILE = "unbroken_file"  # in the metadata of the text that stands for a file


def messages_of(instructions: str, turns: list[Turn]) -> Iterator[messages.ModelMessage]:
    opening = [messages.SystemPromptPart(instructions)] if instructions else []
    for turn in turns:
        yield messages.ModelRequest([*opening, messages.UserPromptPart(content_of(turn))])
        opening = []
        for step in turn.steps:
            yield _response(step)
            if step.calls:
                yield messages.ModelRequest([_result(call) for call in step.calls])


def content_of(turn: Turn) -> str | list[messages.UserContent]:
    if not turn.files:
        return turn.prompt
    if isinstance(turn.files[0], SentFile):
        return [*map(medium_of, turn.media), turn.prompt]
    return [*map(_stand_in, turn.files), *filter(None, [turn.prompt])]


def medium_of(file: SentFile) -> messages.BinaryContent:
    return messages.BinaryContent(file.data, media_type=file.media_type)


def _stand_in(file: File) -> messages.TextContent:
    """An agent's own messages hold no bytes. Each request puts in as much of the file as then fits."""
    return messages.TextContent(f"[The file {file.name}]", metadata={FILE: msgspec.to_builtins(file)})


def file_of(item: object) -> File | None:
    match item:
        case messages.TextContent(metadata=dict(metadata)) if FILE in metadata:
            return msgspec.convert(metadata[FILE], File)
    return None


def _response(step: Step) -> messages.ModelResponse:
    calls = [
        messages.ToolCallPart(call.name, call.input, call.id, **_known_marks(call.extra))
        for call in step.calls
    ]
    match step.extra:
        case {"parts": list(kept), "provider": provider, "model": model}:
            parts = _in_order(kept, step.text, calls)
            return messages.ModelResponse(parts, provider_name=provider, model_name=model)
    return messages.ModelResponse([messages.TextPart(step.text), *calls] if step.text else calls)


def _in_order(kept: list[Any], text: str, calls: list[Any]) -> list[Any]:
    waiting = iter(calls)
    parts = [
        PARTS[part["kind"]](part["content"], **_known_marks(part)) if part else next(waiting, None)
        for part in kept
    ]
    texts = [part for part in parts if isinstance(part, messages.TextPart)]
    if "".join(part.content for part in texts).strip() != text.strip():
        # The reply went on from a cut one, and holds only the end of the step's text.
        thoughts = [part for part in parts if isinstance(part, messages.ThinkingPart)]
        return [*thoughts, *([messages.TextPart(text)] if text else []), *calls]
    # Anthropic writes blocks of only newlines, and refuses to read them.
    blank = [id(part) for part in texts if not part.content.strip() and not part.provider_details]
    return [part for part in parts if part and id(part) not in blank] + list(waiting)


def _result(call: Call) -> messages.ToolReturnPart:
    outcome: Any = "success" if call.status == "ok" else "failed"
    return messages.ToolReturnPart(call.name, call.output, call.id, outcome=outcome)


def calls_in(response: messages.ModelResponse) -> Iterator[ToolCall]:
    for part in response.parts:
        if isinstance(part, messages.ToolCallPart):
            arguments = to_json(part.args).decode() if isinstance(part.args, dict) else part.args or ""
            yield ToolCall(part.tool_name, arguments, part.tool_call_id, _marks(part) or None)


def sources_in(response: messages.ModelResponse) -> list[Source]:
    """Each page or document once, with the first passage that is cited from it."""
    found: dict[tuple[str, str], Source] = {}
    for part in response.parts:
        for citation in (isinstance(part, messages.TextPart) and part.citations) or ():
            for source in citation.sources:
                url, title = (source.url, "") if source.kind == "web" else ("", source.document_id or "")
                title = source.title or title
                found.setdefault((url, title), Source(title, url, next(iter(source.excerpts), "")))
    return list(found.values())


def kept_of(response: messages.ModelResponse) -> dict[str, Any] | None:
    """The reply's parts in order, with None for each call, if the API marked or signed any."""
    parts = [
        {"kind": part.part_kind, "content": part.content, **_marks(part)}
        if isinstance(part, messages.TextPart | messages.ThinkingPart)
        else None
        for part in response.parts
        if part.part_kind in (*PARTS, "tool-call")
    ]
    if not any(part.keys() & MARKS for part in parts if part):
        return None
    return {"parts": parts, "provider": response.provider_name, "model": response.model_name}


def _marks(part: object) -> dict[str, Any]:
    marks = {name: value for name in MARKS if (value := getattr(part, name, None))}
    plain: dict[str, Any] = to_jsonable_python(marks, bytes_mode="base64", fallback=str)
    return plain


def _known_marks(kept: Any) -> dict[str, Any]:
    return {name: kept[name] for name in MARKS if name in kept} if isinstance(kept, dict) else {}
