"""What a session was asked, with all that any worker needs in order to answer as the first would."""

from typing import Any, Literal, Self

import msgspec

from .front_end import FrontEnd


class Text(msgspec.Struct, tag_field="type", tag="text"):
    text: str


FileKind = Literal["image", "pdf", "text", "other"]  # only a tool's file is "other"


class File(msgspec.Struct, rename="camel", frozen=True):
    """A stored file, without its bytes."""

    id: str
    name: str
    media_type: str
    size: int


class Attached(msgspec.Struct, tag_field="type", tag="file"):
    file: File


PromptPart = Text | Attached


class Request(msgspec.Struct, omit_defaults=True):
    parts: list[PromptPart] = []
    context: Any = {}  # the assistant's; never sent to a client
    language: str = ""
    time_zone: str = ""
    continues: str = ""  # the id of a session whose cut answer this one goes on with
    trace: dict[str, str] = {}  # the span that started it, as W3C headers
    front_end: FrontEnd = FrontEnd()

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def files(self) -> list[File]:
        return [part.file for part in self.parts if isinstance(part, Attached)]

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
