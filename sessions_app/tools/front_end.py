"""Tools that a client declares, and runs itself."""

from collections.abc import Sequence

from ..errors import RunFailure
from ..protocol.front_end import FrontEndTool
from .definition import Tool, ToolError
from .toolbox import Toolbox


def with_front_end(own: Toolbox, declared: Sequence[FrontEndTool]) -> Toolbox:
    """A shared name fails the answer: the client would take a call of the server's tool for its own."""
    if shared := [tool.name for tool in declared if tool.name in own]:
        message = f"The assistant has its own tool named {shared[0]}. Rename the front end's."
        raise RunFailure(message, "tool_name_taken")
    return Toolbox(own | {tool.name: _offered(tool) for tool in declared}, own.sources)


def _offered(tool: FrontEndTool) -> Tool:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    # The client checks the arguments. Here, a pattern in its schema could hold up the event loop.
    return Tool(tool.name, tool.description or "", parameters, _not_here, dict, approval=True, front_end=True)


async def _not_here(**arguments: object) -> None:
    raise ToolError("Not run: only the front end can run this tool.")
