"""Functions that a model may call."""

from .decorator import tool
from .definition import Tool, ToolContext, ToolError, tool_of
from .outcome import Outcome
from .toolbox import Toolboxes, check_tools

__all__ = ["Outcome", "Tool", "ToolContext", "ToolError", "Toolboxes", "check_tools", "tool", "tool_of"]
