"""An answer of any size, cut down to what one page can hold."""

from typing import Any

from msgspec.structs import replace

from ..protocol.fold import Answer, InputPart, Part, ToolPart
from .base import clipped, json_text

ANSWER_LENGTH = 100_000  # characters in all
VALUE_LENGTH = 4000  # of a tool's input or output, so that the text after it has room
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
    data = [each for each in answer.data[:20] if budget.value(each.value) is each.value]
    short = replace(answer, parts=parts, data=data, output=output, summary=summary)
    return short, budget.cut or len(parts) < len(answer.parts)
