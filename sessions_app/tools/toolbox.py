"""Which tools a model is offered."""

import asyncio
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from inspect import getattr_static

from django.core.exceptions import ImproperlyConfigured

from ..conf import DEMO, McpServer, Model, config
from .definition import MARK, Tool, tool_of
from .names import distinct
lazy from .mcp import McpTools  # it needs an extra

MISSING = "The tools of these servers cannot be used now, because they cannot be reached: {}."
SERVERS_ADVICE = "The server {} says this about its tools:\n{}"


class Toolbox(dict[str, Tool]):
    """Tools by name, and what there is to say about their MCP servers."""

    def __init__(self, tools: Mapping[str, Tool], sources: Mapping[str, McpTools] | None = None) -> None:
        super().__init__(tools)
        self.sources = sources or {}
        self.missing = [name for name, source in self.sources.items() if source.down]

    def added_to(self, instructions: str) -> str:
        advice = [
            SERVERS_ADVICE.format(name, source.instructions)
            for name, source in self.sources.items()
            if source.instructions and not source.down
        ]
        missing = MISSING.format(", ".join(self.missing)) if self.missing else ""
        return "\n\n".join(filter(None, [instructions, *advice, missing]))


def check_tools(model: Model) -> None:
    """Raise `ImproperlyConfigured`, with what to fix, unless the model's tools can be offered."""
    _functions(model)
    _mcp_servers(model)


def _mcp_servers(model: Model) -> dict[str, McpServer]:
    known = config().mcp_servers
    names = [] if model.provider == DEMO else known if model.mcp_servers is None else model.mcp_servers
    return servers_named(names, f"The model {model.name}")


def servers_named(names: Iterable[str], whose: str) -> dict[str, McpServer]:
    known = config().mcp_servers
    for name in names:
        if name not in known:
            raise ImproperlyConfigured(f"{whose} names {name}, which is not in MCP_SERVERS.")
        server = known[name]
        if bool(server.command) == bool(server.url):
            raise ImproperlyConfigured(f"The MCP server {name} needs either a COMMAND or a URL.")
        if server.url and not server.url.startswith(("http://", "https://")):
            raise ImproperlyConfigured(
                f"The URL of the MCP server {name} must start with http:// or https://."
            )
        if not find_spec("mcp"):
            raise ImproperlyConfigured("MCP_SERVERS needs an extra: pip install 'django-unbroken[mcp]'.")
    return {name: known[name] for name in names}


def _functions(model: Model) -> Toolbox:
    paths = config().tools if model.tools is None else model.tools
    modules = [f"{__package__}.demo"] if model.provider == DEMO else paths
    return named(tool for path in modules for tool in _tools_in(path))


def named(functions: Iterable[object]) -> Toolbox:
    toolbox = Toolbox({})
    for tool in map(tool_of, functions):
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
        self._sources: dict[str, tuple[Toolbox, dict[str, McpServer]]] = {}
        self._connected: dict[str, McpTools] = {}

    async def for_model(self, model: Model, guest: bool) -> Toolbox:
        if model.name not in self._sources:
            self._sources[model.name] = await asyncio.to_thread(_load, model)
        return await self._offered(*self._sources[model.name], guest)

    async def of(self, functions: Iterable[object], server_names: Iterable[str], guest: bool) -> Toolbox:
        """An assistant's."""
        if servers := servers_named(server_names, "The assistant"):
            await asyncio.to_thread(import_module, ".mcp", __package__)
        return await self._offered(named(functions), servers, guest)

    async def _offered(self, toolbox: Toolbox, servers: dict[str, McpServer], guest: bool) -> Toolbox:
        sources = {name: self._mcp(name, each) for name, each in servers.items() if each.guests or not guest}
        lists = await asyncio.gather(*(source.tools() for source in sources.values()))
        tools = distinct(dict(zip(sources, lists, strict=True)), taken=toolbox) | toolbox
        return Toolbox({name: tool for name, tool in tools.items() if tool.guests or not guest}, sources)

    def _mcp(self, name: str, server: McpServer) -> McpTools:
        if name not in self._connected:
            self._connected[name] = McpTools(name, server)
        return self._connected[name]

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self._connected.values()))


def _load(model: Model) -> tuple[Toolbox, dict[str, McpServer]]:
    """On a thread: an import can be slow, or use the ORM."""
    if servers := _mcp_servers(model):
        import_module(".mcp", __package__)
    return _functions(model), servers
