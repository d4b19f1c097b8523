"""Reading other protocols' requests. What would change the answer is carried out or refused."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

import msgspec

from ...errors import BadRequest, Refusal
from ...protocol.front_end import FrontEnd, FrontEndTool
from ...tools.arguments import MOST_DEPTH, nested_too_deeply
from ..bodies import converted
from .calls import QUESTION_TOOL

KEY_LENGTH = 255
EMPTY: tuple[object, ...] = (None, "", [], {})
SYSTEM_ROLES = ("system", "developer")
MOST_TOOLS = 128  # as many as OpenAI's API takes
FRONT_END_BYTES = 2**18

Key = Annotated[str, msgspec.Meta(min_length=1, max_length=KEY_LENGTH)]


class Unsupported(BadRequest):
    def __init__(self, what: str, advice: str = "") -> None:
        message = f"This server does not support {what}, and ignoring it would change the answer. {advice}"
        super().__init__(message.strip(), "unsupported")


class Options(msgspec.Struct, kw_only=True):
    """What an app may add to the AI SDK's `body`, or to AG-UI's `forwardedProps`."""

    model: str | None = None
    assistant: str | None = None
    system: str | None = None
    instructions: str | None = None
    tools: list[Any] | dict[str, dict[str, Any]] | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None:
            raise Unsupported("the field `temperature`")

    def front_end(self, system: Iterable[str], tools: Iterable[Any] = ()) -> FrontEnd:
        own = self.tools or []
        if isinstance(own, dict):  # by name, as the AI SDK keeps them
            own = [{"parameters": each.get("inputSchema"), **each, "name": key} for key, each in own.items()]
        return front_end_of([*tools, *own], [self.system, self.instructions, *system])


def exactly[Shape: msgspec.Struct](value: Any, shape: type[Shape]) -> Shape:
    """Refuse any field beyond the shape's, unless it is empty."""
    result = converted(value, shape)
    for name, given in value.items():
        if name not in shape.__struct_encode_fields__ and given not in EMPTY:
            raise Unsupported(f"the field `{name[:100]}`")
    return result


def data_of(
    fields: Mapping[str, Any], shape: type[msgspec.Struct], ignored: Collection[str] = ()
) -> dict[str, Any]:
    """The assistant's data: the fields that the shape does not know, and those of an object named `data`."""
    known = {*shape.__struct_encode_fields__, *ignored}
    data = {name: value for name, value in fields.items() if name not in known}
    if isinstance(data.get("data"), dict):
        data.update(data.pop("data"))
    return data


def front_end_of(tools: list[Any], instructions: Iterable[str | None], history: str = "") -> FrontEnd:
    if len(tools) > MOST_TOOLS or nested_too_deeply(tools):
        raise BadRequest(f"Send at most {MOST_TOOLS} tools, nested at most {MOST_DEPTH} levels deep.")
    declared = converted(tools, tuple[FrontEndTool, ...])
    [(name, uses)] = Counter([QUESTION_TOOL, *(tool.name for tool in declared)]).most_common(1)
    if uses > 1:
        raise BadRequest(f"The tool name {name} is taken.", "tool_name_taken")
    texts = filter(None, (text and text.strip() for text in instructions))
    front_end = FrontEnd(declared, "\n\n".join(texts), history)
    if len(msgspec.json.encode(front_end)) > FRONT_END_BYTES:
        what = "The front end's tools, instructions and own history"
        raise Refusal(413, "too_large", f"{what} are larger than the limit of {FRONT_END_BYTES:,} bytes.")
    return front_end
