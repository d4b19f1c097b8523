"""What another front end may bring to a session beside its prompt, where the assistant allows it."""

from typing import Annotated, Any

import msgspec

ToolName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]  # as every model API takes it


class FrontEndTool(msgspec.Struct, frozen=True):
    """The model may call it. The client runs it, and the answer waits for its output."""

    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None  # a JSON schema


class FrontEnd(msgspec.Struct, frozen=True, omit_defaults=True):
    tools: tuple[FrontEndTool, ...] = ()
    instructions: str = ""
    history: str = ""  # turns that were not answered here, as JSON

    @property
    def for_system_prompt(self) -> list[str]:
        history = self.history and f"The conversation began with these messages, in JSON:\n{self.history}"
        return [text for text in (self.instructions, history) if text]
