"""The fields of a create, and what becomes of each."""

from typing import Any

import msgspec

from ....protocol.front_end import FrontEnd
from ..encoder import Json
from ..requests import EMPTY, Unsupported, data_of, front_end_of
from .inputs import Input, InputItem
from .items import SERVER_LABEL

# These concern billing, caches and what is echoed, and leave the answer as it is.
IGNORED = {
    "include",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "stream_options",
    "user",
}
# These would change the answer, so they must be empty or have this value.
FIXED: dict[str, Any] = {
    "access_programs": None,
    "background_options": None,
    "context_management": None,
    "conversation": None,
    "image": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "moderation": None,
    "parallel_tool_calls": True,
    "prompt": None,
    "reasoning": None,
    "storage_routing": None,
    "store": True,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "top_logprobs": None,
    "top_p": None,
    "truncation": "disabled",
}


class Create(msgspec.Struct):
    input: str | list[InputItem] = ""
    instructions: str | None = None
    tools: list[Json] | None = None
    model: str | None = None
    assistant: str | None = None
    metadata: Json | None = None
    previous_response_id: str | None = None
    background: bool | None = None
    stream: bool | None = None

    def front_end(self, given: Input, history: str) -> FrontEnd:
        # The Agents SDK takes a request for approval only from an MCP server that it has listed.
        tools = [tool for tool in self.tools or () if tool.get("server_label") != SERVER_LABEL]
        if any(tool.get("type") != "function" for tool in tools):
            raise Unsupported("`tools` other than functions")
        return front_end_of(tools, [self.instructions, *given.system], history)


def extra_fields(fields: Json) -> Json:
    """Those that the API does not define."""
    for name, usual in FIXED.items():
        if fields.get(name) not in (*EMPTY, usual):
            raise Unsupported(f"the field `{name}`")
    return data_of(fields, Create, {*IGNORED, *FIXED})
