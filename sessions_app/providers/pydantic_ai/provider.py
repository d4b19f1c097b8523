"""One streamed request, and its events and exceptions in our terms."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from ...conf import Model
from ...protocol.events import FinishReason, ReasoningDelta, TextDelta, Usage
from .. import failures, schemas
from ..base import Finish, ModelRequest, Output, Prefill, ProviderError, Working
from ..redaction import redact
from .clients import Client
from .messages import calls_in, kept_of, messages_of, sources_in

REASONS: dict[str | None, FinishReason] = {
    "stop": "stop",
    "tool_call": "stop",
    "length": "length",
    "content_filter": "content_filter",
}
UNFINISHED = ("pause_turn", "server_timeout")
MOST_PAUSES = 10


class PydanticAI:
    """The provider for every API that pydantic-ai speaks, such as Anthropic's and Gemini's."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._client = Client(model)
        self._building: asyncio.Future[models.Model] | None = None

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        sent = list(messages_of(request.instructions, request.turns))
        if request.prefix:
            sent.append(messages.ModelResponse([messages.TextPart(request.prefix)]))
        given = self._client.settings | request.quirks.params
        settings: Any = {name: value for name, value in given.items() if value is not None}
        pieces: list[messages.ModelResponse] = []
        # Anthropic pauses a long turn, and goes on when it is sent what it has said.
        while not pieces or (pieces[-1].state == "suspended" and len(pieces) <= MOST_PAUSES):
            try:
                model = await self._built()
                async with model_request_stream(
                    model,
                    [*sent, *pieces],
                    model_settings=settings,
                    model_request_parameters=_parameters(request, model),
                ) as reply:
                    try:
                        async for event in reply:
                            if (output := output_of(event)) is not None:
                                yield output
                    except asyncio.CancelledError, GeneratorExit:
                        _hang_up(reply)
                        raise
                    pieces.append(reply.get())
            except (exceptions.AgentRunError, exceptions.UserError) as error:
                raise failure(self._model, error) from None
            if (used := sum((piece.usage for piece in pieces), RequestUsage())).input_tokens:
                yield Usage(used.input_tokens, used.output_tokens, cached_input_tokens=used.cache_read_tokens)
        whole = dataclasses.replace(pieces[-1], parts=[part for piece in pieces for part in piece.parts])
        for output in self._ending(whole):
            yield output

    def _ending(self, response: messages.ModelResponse) -> Iterator[Output]:
        details = response.provider_details or {}
        given = details.get("finish_reason")
        if response.finish_reason == "error" or given in UNFINISHED:
            raise failures.refusal(self._model, 200, f"finish reason {given or 'error'}")
        if details.get("refusal") and not response.text:
            yield TextDelta(str(details["refusal"]))
        # pydantic-ai takes a stream that merely ends for a whole reply.
        if response.finish_reason or given:
            yield from calls_in(response)
            yield Finish(
                REASONS.get(response.finish_reason, "unknown"), kept_of(response), sources_in(response), 0
            )

    async def prefill(self) -> Prefill:
        return self._client.prefill

    async def _built(self) -> models.Model:
        if not self._building or (self._building.done() and self._building.exception()):
            self._building = asyncio.ensure_future(asyncio.to_thread(self._client.build))
        return await asyncio.shield(self._building)

    async def close(self) -> None:
        await self._client.close()


def failure(model: Model, error: Exception) -> ProviderError:
    match error:
        case exceptions.ModelHTTPError():
            return failures.refusal(model, error.status_code, error.body, error.headers)
        case exceptions.ModelConnectionError(phase="read") | exceptions.ModelEmptyResponseError():
            return failures.cut_off()
        case exceptions.ModelConnectionError():
            return failures.unreachable(model, error)
        case exceptions.ModelAPIError():
            # A redirect comes with its status only on the SDK's own exception.
            status = getattr(error.__cause__, "status_code", None) or getattr(error.__cause__, "code", None)
            status = status if isinstance(status, int) else 200
            return failures.refusal(model, status, error.body or error.message)
        case exceptions.ContentFilterError():
            return failures.refusal(model, 200, "content filter")
        case exceptions.UserError():
            said = redact(model, error.message)
            return ProviderError(
                f"The model {model.name} is set up wrongly: {said}", "model_setup", said=said
            )
    return failures.unreadable(model, "a reply that cannot be read")


def _parameters(request: ModelRequest, model: models.Model) -> models.ModelRequestParameters:
    schema = request.output_schema
    if schema and schema.get("type") == "object" and model.profile.get("supports_json_schema_output"):
        wanted = OutputObjectDefinition(schemas.repaired(schema), name="output")
        return models.ModelRequestParameters(output_mode="native", output_object=wanted)
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in request.tools
    ]
    return models.ModelRequestParameters(function_tools=tools)


def _hang_up(reply: Any) -> None:
    """Bedrock's socket is read on a thread. pydantic-ai's own close would wait for that read to return
    if the server has said `Connection: close`."""
    with contextlib.suppress(AttributeError, ValueError, RuntimeError, OSError):
        reply._event_stream._raw_stream.shutdown()


def output_of(event: Any) -> Output | None:
    match event.part if isinstance(event, messages.PartStartEvent) else getattr(event, "delta", None):
        case messages.TextPartDelta(content_delta=text) | messages.TextPart(content=text):
            return TextDelta(text)
        case messages.ThinkingPartDelta(content_delta=thought) | messages.ThinkingPart(content=thought):
            return ReasoningDelta(thought) if thought else Working()
        case messages.ToolCallPartDelta(args_delta=piece) | messages.ToolCallPart(args=piece):
            return Working(len(str(piece))) if piece else None
    return None
