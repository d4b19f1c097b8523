"""Functions that a model may call."""

from .calling import Outcome, run_call
from .definition import Tool, ToolContext, tool
from .toolbox import Toolboxes

__all__ = ["Outcome", "Tool", "ToolContext", "Toolboxes", "run_call", "tool"]
