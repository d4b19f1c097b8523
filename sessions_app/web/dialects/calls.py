"""Tool calls and questions in one shape. These protocols all ask a person by calling a tool."""

from typing import Any, NamedTuple, Self

import msgspec

from ...protocol.answer import InputPart, ToolPart

QUESTION_TOOL = "ask_user"
NOT_ANSWERED = "Nobody answered."
AWAITING = ("awaiting_input", "awaiting_approval", "awaiting_output")

CallPart = ToolPart | InputPart


class Call(NamedTuple):
    """A call as it is at one moment."""

    id: str
    first_event_id: str
    name: str
    input: Any
    status: str
    output: Any
    approver: str = ""
    decided_by: str = ""
    undecided: bool = False
    front_end: bool = False

    @classmethod
    def of(cls, part: CallPart) -> Self:
        if isinstance(part, ToolPart):
            status = "awaiting_output" if part.front_end and part.output is None else part.status
            own = (part.tool_call_id, part.first_event_id, part.name, part.input, status, part.output)
            return cls(*own, part.approver, part.decided_by, part.undecided, part.front_end)
        asked = {"question": part.question, "schema": part.schema}
        output = NOT_ANSWERED if part.status == "unanswered" else part.value
        return cls(
            part.request_id,
            part.first_event_id,
            QUESTION_TOOL,
            asked,
            part.status,
            output,
            "",
            part.decided_by,
        )

    @property
    def is_question(self) -> bool:
        return self.status in ("awaiting_input", "answered", "unanswered")

    @property
    def client_answers(self) -> bool:
        """Whether its output comes from the client."""
        return self.is_question or self.front_end

    @property
    def is_open(self) -> bool:
        return self.status in (*AWAITING, "running")

    @property
    def asks_user(self) -> bool:
        """A call that needs an approver is decided elsewhere. To the user's client it is only a slow call."""
        return self.status in AWAITING and not self.approver

    @property
    def arguments(self) -> str:
        """The input as JSON text, or as the model wrote it if that was not a JSON object."""
        return as_text(self.input)

    @property
    def output_text(self) -> str:
        return as_text(self.output)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
