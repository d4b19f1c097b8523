"""An MCP result as the text that the model and the user get."""

import json
from typing import Any

from mcp import types


def text_of(result: types.CallToolResult) -> str:
    lines = [_line_of(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, result.content):
        lines.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(filter(None, lines))


def _line_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as file):
            return _described(f"The file {file.uri}", file.mime_type, file.blob)
        case types.ImageContent():
            return _described("An image", block.mime_type, block.data)
        case types.AudioContent():
            return _described("A recording", block.mime_type, block.data)
    return f"[Content of the type {block.type}, which cannot be shown here.]"


def _described(what: str, media_type: str | None, base64: str) -> str:
    size = len(base64.rstrip("=")) * 3 // 4
    return f"[{what} ({media_type or 'of unknown type'}, {size:,} bytes), which cannot be shown here.]"


def _repeats(structured: Any, content: list[types.ContentBlock]) -> bool:
    """Servers are told to send structured content as text too, and the model need not read it twice."""
    texts = [block.text for block in content if isinstance(block, types.TextContent)]
    # The SDKs put a result that is not an object under "result", and send a list as one block an item.
    bare = (
        structured["result"]
        if isinstance(structured, dict) and list(structured) == ["result"]
        else structured
    )
    if isinstance(bare, list) and 0 < len(bare) == len(texts) and all(map(_says, texts, bare, strict=False)):
        return True
    return any(_says(text, structured) or _says(text, bare) for text in texts)


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except ValueError, RecursionError:
        return False
