"""An answer of any size, cut down to what one page can hold."""

from typing import Any

from msgspec.structs import replace

from ..protocol.answer import ITEM_KINDS, Item
from ..protocol.fold import Answer, InputPart, Part, ToolPart
from .base import clipped, json_text

ANSWER_LENGTH = 100_000  # characters in all
VALUE_LENGTH = 4000  # of a tool's input or output, so that the text after it has room
MOST_ITEMS = 50  # of each kind
PART_LENGTH = 200  # what a part costs, however short it is


class _Budget:
    def __init__(self) -> None:
        self.left, self.cut = ANSWER_LENGTH, False

    def text(self, text: str, most: int = ANSWER_LENGTH) -> str:
        most = max(0, min(most, self.left))
        self.left -= min(len(text), most)
        self.cut |= len(text) > most
        return clipped(text, most)

    def value(self, value: Any) -> Any:
        """The value, or the start of its JSON as a string."""
        if value is None:
            return None
        whole = json_text(value)
        shown = self.text(whole, VALUE_LENGTH)
        return value if shown == whole else shown

    def items(self, items: list[Item]) -> list[Item]:
        """Each whole or not at all."""
        self.cut |= len(items) > MOST_ITEMS
        return [each for each in items[:MOST_ITEMS] if self.value(each) is each]

    def part(self, part: Part) -> Part:
        self.left -= PART_LENGTH
        if isinstance(part, ToolPart):
            name, output = (text and self.text(text, VALUE_LENGTH) for text in (part.name, part.output))
            return replace(part, name=name, input=self.value(part.input), output=output)
        if isinstance(part, InputPart):
            schema = part.schema if self.value(part.schema) is part.schema else {}
            question = self.text(part.question, VALUE_LENGTH)
            return replace(part, question=question, schema=schema, value=self.value(part.value))
        return replace(part, text=self.text(part.text))


def abridged(answer: Answer) -> tuple[Answer, bool]:
    """The answer's start, and whether anything is left out."""
    budget = _Budget()
    output, summary = (
        budget.value(answer.output),
        answer.summary and budget.text(answer.summary, VALUE_LENGTH),
    )
    parts = [budget.part(part) for part in answer.parts if budget.left > 0]
    items = {kind.field: budget.items(getattr(answer, kind.field)) for kind in ITEM_KINDS.values()}
    short = replace(answer, parts=parts, output=output, summary=summary, **items)
    return short, budget.cut or len(parts) < len(answer.parts)
