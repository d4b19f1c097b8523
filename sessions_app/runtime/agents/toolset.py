"""The assistant's own tools and MCP servers, offered to its agent."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic_ai import RunContext, ToolDefinition, ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from ...tools import Tool
from ..run.calls import Wanted
from .replies import Replies

if TYPE_CHECKING:
    from ..run import Run

ANY_OBJECT = SchemaValidator(core_schema.dict_schema())  # a call checks its own arguments


class OurTools(AbstractToolset[Any]):
    def __init__(self, run: Run, replies: Replies, tools: Mapping[str, Tool | None]) -> None:
        self._run = run
        self._replies = replies
        self._tools = tools

    @property
    def id(self) -> str:
        return "unbroken"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {name: self._offered(name, tool, ctx.max_retries) for name, tool in self._tools.items()}

    def _offered(self, name: str, tool: Tool | None, retries: int) -> ToolsetTool[Any]:
        definition = ToolDefinition(
            name=name,
            description=tool.description if tool else "No longer offered.",
            parameters_json_schema=tool.parameters if tool else {"type": "object", "properties": {}},
            metadata={"guests": True},  # a guest's toolbox has no others
        )
        return ToolsetTool(toolset=self, tool_def=definition, max_retries=retries, args_validator=ANY_OBJECT)

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any) -> str:
        call_id = ctx.tool_call_id or ""
        wanted = Wanted(name, self._tools[name], tool_args, note=self._replies.note_for(call_id), key=call_id)
        [outcome] = await self._run.calls.make([wanted])
        if outcome.status != "ok":
            raise ToolFailed(outcome.output)
        return outcome.told
