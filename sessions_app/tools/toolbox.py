"""Which tools a model is offered."""

from importlib import import_module

from ..conf import DEMO, Model, config
from .definition import Tool


class Toolboxes:
    """One a worker."""

    async def for_model(self, model: Model, guest: bool) -> dict[str, Tool]:
        paths = config().tools if model.tools is None else model.tools
        if model.provider == DEMO:
            paths = ["sessions_app.tools.demo"]
        found = [
            getattr(value, "tool", None) for path in paths for value in vars(import_module(path)).values()
        ]
        return {tool.name: tool for tool in found if isinstance(tool, Tool) and (tool.guests or not guest)}

    async def close(self) -> None:
        pass
