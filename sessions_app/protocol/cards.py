"""The data that Unbroken itself puts in an answer for a tool: its card, and its progress."""

from typing import Any

import msgspec

from .answer import Answer, Datum, ToolPart

# The starts of their ids, which a host's own data may not have: only a `Card` can name a template.
CARD = "card:"
PROGRESS = "progress:"


class StoredCard(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    template: str
    values: dict[str, Any]
    text: str
    tool_call_id: str = ""


def cards_in(answer: Answer) -> list[Datum]:
    return [datum for datum in answer.data if datum.data_id.startswith(CARD)]


def text_of(card: StoredCard, answer: Answer) -> str:
    """What stands for the card where its template cannot be shown."""
    calls = (part for part in answer.parts if isinstance(part, ToolPart))
    outputs = (call.output or "" for call in calls if call.tool_call_id == card.tool_call_id)
    return card.text or next(outputs, "")
