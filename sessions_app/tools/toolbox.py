"""Which tools a model is offered."""

import asyncio
from importlib import import_module
from inspect import getattr_static

from django.core.exceptions import ImproperlyConfigured

from ..conf import DEMO, Model, config
from .definition import MARK, Tool

Toolbox = dict[str, Tool]


def check_tools(model: Model) -> None:
    """Raise `ImproperlyConfigured`, with what to fix, unless the model's tools can be offered."""
    _functions(model)


def _functions(model: Model) -> Toolbox:
    paths = config().tools if model.tools is None else model.tools
    toolbox: Toolbox = {}
    for path in [f"{__package__}.demo"] if model.provider == DEMO else paths:
        for tool in _tools_in(path):
            if (other := toolbox.setdefault(tool.name, tool)) is not tool:
                raise ImproperlyConfigured(
                    f"Two tools are named {tool.name}, in {other.function.__module__} and "
                    f'{tool.function.__module__}. Rename one with @tool(name="...").'
                )
    return toolbox


def _tools_in(path: str) -> list[Tool]:
    try:
        module = import_module(path)
    except Exception as error:
        raise ImproperlyConfigured(
            f"The tool module {path} cannot be imported: {type(error).__name__}: {error}"
        ) from error
    # Statically, so that a module's lazy objects stay unevaluated.
    marks = [getattr_static(value, MARK, None) for value in vars(module).values()]
    if tools := [mark for mark in marks if isinstance(mark, Tool)]:
        return tools
    raise ImproperlyConfigured(f"The tool module {path} has no function marked with @tool.")


class Toolboxes:
    """One a worker."""

    def __init__(self) -> None:
        self._functions: dict[str, Toolbox] = {}

    async def for_model(self, model: Model, guest: bool) -> Toolbox:
        if model.name not in self._functions:
            self._functions[model.name] = await asyncio.to_thread(_functions, model)
        toolbox = self._functions[model.name]
        return {name: tool for name, tool in toolbox.items() if tool.guests} if guest else toolbox

    async def close(self) -> None:
        pass
