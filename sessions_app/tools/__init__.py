"""Functions that a model may call."""

from .calling import run_call
from .definition import Tool, ToolContext, ToolError, tool
from .outcome import Outcome
from .toolbox import Toolboxes, check_tools

__all__ = ["Outcome", "Tool", "ToolContext", "ToolError", "Toolboxes", "check_tools", "run_call", "tool"]
