"""A source, a datum or a file as one line of plain text, for those who look into a log."""

import msgspec

from . import events
from .cards import PROGRESS


def words_of(item: events.Item) -> tuple[str, str]:
    """What it is, and what it holds."""
    match item:
        case events.Source():
            return f"source {item.source_id}", f"{item.title} {item.url}".rstrip()
        case events.File():
            return "file", f"{item.name} ({item.media_type}, {item.size:,} bytes)"
        case events.Data(data_id=data_id, value={"text": str(text)}) if data_id.startswith(PROGRESS):
            return item.name, text
    return item.name, msgspec.json.encode(item.value).decode()


def line_of(item: events.Item) -> str:
    return ": ".join(words_of(item))


def is_removal(item: events.Item) -> bool:
    return isinstance(item, events.Data) and item.value is None
