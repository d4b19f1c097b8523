"""The run as one of pydantic-ai's durable engines: each of its units of work becomes an operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai import durable_exec as durable
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from ..run.steps import NAME_LENGTH
from .calls import AgentCalls
from .checks import is_stored
from .own_model import Streaming
from .replies import Replies

if TYPE_CHECKING:
    from ..run import Run

Operation = durable.DurableOperation[Any, Any, Any]

_names = durable.JournalOperationNamer("agent")


class Durability(durable.BaseDurabilityCapability[Any]):
    """Added to one run of an agent, so the host's agent needs no change and still runs anywhere else."""

    engine_spec = durable.DurabilityEngineSpec(
        engine_name="Unbroken",
        durable_unit_noun="operation",
        durable_container_noun="run",
        codec=durable.JSON_CODEC,
        # Connecting is then part of an operation, so a replay does not fail on a server that is down.
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",
            "dynamic": "enter-never",
        },
    )

    def __init__(self, run: Run, replies: Replies) -> None:
        super().__init__(name="agent")
        self._is_guest = run.operations.log.session.guest
        self._backend = _Backend(run, replies, AgentCalls(run, replies))

    @property
    def in_durable_context(self) -> bool:
        return True

    def get_durable_operation_backend(self) -> _Backend:
        return self._backend

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Listed(super().get_wrapper_toolset(toolset) or toolset, self._backend.calls)

    def get_wrapper_model(self, model: Model) -> Model:
        return Streaming(model)

    async def wrap_model_request(self, ctx: RunContext[Any], **request: Any) -> Any:
        self._accept(request["request_context"])
        return await super().wrap_model_request(ctx, **request)

    async def before_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> Any:
        return await super().before_model_request(ctx, self._accept(request_context))

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> Any:
        return await super().prepare_model_request(ctx, self._accept(request_context))

    def _accept(self, request: ModelRequestContext) -> ModelRequestContext:
        """An engine must know each model that a hook picks. Ours works in this process, so any will do."""
        self.register_model(str(id(request.model)), request.model)
        return request

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        return [each for each in tool_defs if not self._is_guest or (each.metadata or {}).get("guests")]

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        return self._backend.calls.as_meant(tool_def, args)

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, error: Any
    ) -> Any:
        await self._backend.calls.show_refused(call, args, error)
        raise error

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        return self._backend.calls.defer(ctx, requests)


@dataclass
class _Listed(WrapperToolset[Any]):
    """Notes which tools pydantic-ai hands to the engine. One that a wrapper adds would run past it."""

    calls: AgentCalls

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.calls.stored = {name for name, tool in tools.items() if is_stored(tool.toolset)}
        return tools


class _Backend(durable.DurableOperationBackend[Any]):
    def __init__(self, run: Run, replies: Replies, calls: AgentCalls) -> None:
        self.calls = calls
        self._run = run
        self._replies = replies

    def bind(self, operation: Operation) -> _Bound:
        return _Bound(operation, self._perform)

    def config_for_tool(self, operation: Operation, *, tool: object | None, tool_name: str) -> Any:
        return {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    async def _perform(self, operation: Operation, params: Any) -> Any:
        executed = False

        async def body(given: Any = params) -> Any:
            nonlocal executed
            executed = True
            with durable.durable_unit_scope():
                return await operation.handler(given)

        async def stored() -> Any:
            return operation.result_codec.dump(await body())

        try:
            match operation.operation_id:
                case durable.ModelRequestId(model_name=name):
                    return await self._replies.get(name, params, body)
                case durable.ToolsetCallToolId():
                    return await self.calls.make(params, body, operation.result_codec)
            # Such as listing tools. pydantic-ai has these written so that an engine may try them again.
            name = _name_of(operation, params)
            return operation.result_codec.load(await self._run.step(name, stored, idempotent=True))
        finally:
            durable.record_durable_unit(executed=executed)


@dataclass
class _Bound:
    operation: Operation
    perform: Callable[[Operation, Any], Any]

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        return await self.perform(self.operation, params)


def _name_of(operation: Operation, params: Any) -> str:
    """With the call that it belongs to, so that concurrent calls never get each other's results."""
    ctx = getattr(params, "ctx", None) or params.run_context
    name = _names.operation_name(operation.operation_id).removeprefix("agent__")
    return f"{name} {(ctx and ctx.tool_call_id) or ''}".strip()[-NAME_LENGTH:]
