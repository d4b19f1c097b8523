"""One streamed request, and its events and exceptions in our terms."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.tools import ToolDefinition

from ...conf import Model
from ...protocol.events import FinishReason, ReasoningDelta, TextDelta, Usage
from .. import failures
from ..base import Finish, ModelRequest, Output, ProviderError, Working
from .clients import Client
from .messages import calls_in, kept_of, messages_of

REASONS: dict[str | None, FinishReason] = {
    "stop": "stop",
    "tool_call": "stop",
    "length": "length",
    "content_filter": "content_filter",
}


class PydanticAI:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._client = Client(model)
        self._building: asyncio.Future[models.Model] | None = None

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in request.tools
        ]
        try:
            async with model_request_stream(
                await self._built(),
                list(messages_of(request.instructions, request.turns)),
                model_settings=self._client.settings,
                model_request_parameters=models.ModelRequestParameters(function_tools=tools),
            ) as reply:
                try:
                    async for event in reply:
                        if (output := _output_of(event)) is not None:
                            yield output
                except (asyncio.CancelledError, GeneratorExit):
                    _hang_up(reply)
                    raise
                response = reply.get()
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._failure(error) from None
        if response.usage.input_tokens:
            yield Usage(response.usage.input_tokens, response.usage.output_tokens)
        given = (response.provider_details or {}).get("finish_reason")
        if response.finish_reason == "error":
            raise failures.refusal(self._model, 200, f"finish reason {given or 'error'}")
        # pydantic-ai takes a stream that merely ends for a whole reply.
        if response.finish_reason or given:
            for call in calls_in(response):
                yield call
            yield Finish(REASONS.get(response.finish_reason, "unknown"), kept_of(response))

    async def _built(self) -> models.Model:
        if not self._building or (self._building.done() and self._building.exception()):
            self._building = asyncio.ensure_future(asyncio.to_thread(self._client.build))
        return await asyncio.shield(self._building)

    def _failure(self, error: Exception) -> ProviderError:
        model = self._model
        match error:
            case exceptions.ModelHTTPError():
                return failures.refusal(model, error.status_code, error.body, error.headers)
            case exceptions.ModelConnectionError(phase="read") | exceptions.ModelEmptyResponseError():
                return failures.cut_off()
            case exceptions.ModelConnectionError():
                return failures.unreachable(model, error)
            case exceptions.ModelAPIError():
                # A redirect comes with its status only on the SDK's own exception.
                status = getattr(error.__cause__, "status_code", None) or getattr(
                    error.__cause__, "code", None
                )
                status = status if isinstance(status, int) else 200
                return failures.refusal(model, status, error.body or error.message)
            case exceptions.ContentFilterError():
                return failures.refusal(model, 200, "content filter")
            case exceptions.UserError():
                said = failures.redact(model, error.message)
                return ProviderError(f"The model {model.name} is set up wrongly: {said}", "model_setup")
        return failures.unreadable(model, "a reply that cannot be read")

    async def close(self) -> None:
        await self._client.close()


def _hang_up(reply: Any) -> None:
    """Bedrock's socket is read on a thread. pydantic-ai's own close would wait for that read to return
    if the server has said `Connection: close`."""
    with contextlib.suppress(AttributeError, ValueError, RuntimeError, OSError):
        reply._event_stream._raw_stream.shutdown()


def _output_of(event: Any) -> Output | None:
    match event.part if isinstance(event, messages.PartStartEvent) else getattr(event, "delta", None):
        case messages.TextPartDelta(content_delta=text) | messages.TextPart(content=text):
            return TextDelta(text)
        case messages.ThinkingPartDelta(content_delta=thought) | messages.ThinkingPart(content=thought):
            return ReasoningDelta(thought) if thought else Working()
        case messages.ToolCallPartDelta(args_delta=piece) | messages.ToolCallPart(args=piece):
            return Working(len(str(piece))) if piece else None
    return None
