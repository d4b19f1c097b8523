"""What a session was asked, with all that any worker needs in order to answer as the first would."""

from typing import Any, Self

import msgspec


class Text(msgspec.Struct, tag_field="type", tag="text"):
    text: str


PromptPart = Text


class Request(msgspec.Struct, omit_defaults=True):
    parts: list[PromptPart] = []
    context: Any = {}  # the assistant's; never sent to a client
    language: str = ""
    time_zone: str = ""
    continues: str = ""  # the id of a session whose cut answer this one goes on with

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))

    def to_columns(self) -> dict[str, str]:
        """The text has a column to itself, in which it can be searched."""
        rest = msgspec.structs.replace(
            self, parts=[part for part in self.parts if not isinstance(part, Text)]
        )
        return {"prompt": self.text, "request": msgspec.json.encode(rest).decode()}

    @classmethod
    def from_columns(cls, prompt: str, request: str) -> Self:
        whole = msgspec.json.decode(request or "{}", type=cls)
        whole.parts = [Text(prompt), *whole.parts]
        return whole
