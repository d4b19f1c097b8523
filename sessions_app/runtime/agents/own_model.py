"""An agent's own model as a provider, so that its requests are retried, fitted and continued as any."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.durable_exec import JSON_CODEC, ModelRequestParams
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from ...protocol.events import TextDelta, Usage
from ...protocol.text import clean_json
from ...providers.base import Finish, ModelRequest, Output
from ...providers.pydantic_ai.messages import calls_in, sources_in
from ...providers.pydantic_ai.provider import REASONS, failure, output_of
from .history import Transcript, text_in

READ_AHEAD = 256


class _Outputs(asyncio.Queue[Output | None]):
    """From the model, deep inside pydantic-ai's request, to the provider. None ends them."""

    api_key = ""  # of the model that was asked, which its server's errors may quote


_outputs: ContextVar[_Outputs] = ContextVar("agent_outputs")


class OwnModel:
    def __init__(
        self,
        params: ModelRequestParams,
        send: Callable[[ModelRequestParams], Awaitable[Any]],
        transcript: Transcript,
    ) -> None:
        self._params = params
        self._send = send
        self._transcript = transcript

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        outputs = _Outputs(READ_AHEAD)
        sending = asyncio.create_task(self._ask(request, outputs))
        streamed = False
        try:
            while (output := await outputs.get()) is not None:
                streamed = True
                yield output
            response = await sending
        except (exceptions.AgentRunError, exceptions.FallbackExceptionGroup) as error:
            last = error.exceptions[-1] if isinstance(error, ExceptionGroup) else error
            ours = failure(request.model.replace(api_key=outputs.api_key), last)
            vars(ours)["status"] = getattr(last, "status_code", 0)
            raise ours from None
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        if not streamed:
            yield TextDelta(text_in(response))
        if (used := response.usage).input_tokens:
            yield Usage(used.input_tokens, used.output_tokens, cached_input_tokens=used.cache_read_tokens)
        if not streamed or _is_whole(response):
            for call in calls_in(response):
                yield call
            stored = json.dumps(clean_json(JSON_CODEC.dump(ModelResponse, response)), ensure_ascii=False)
            yield Finish(
                REASONS.get(response.finish_reason or "stop", "unknown"), stored, sources_in(response), 0
            )

    async def _ask(self, request: ModelRequest, outputs: _Outputs) -> ModelResponse:
        _outputs.set(outputs)
        try:
            result = await self._send(
                replace(self._params, messages=self._transcript.messages_for(request.turns))
            )
        except Exception:
            await outputs.put(None)
            raise
        await outputs.put(None)
        response: ModelResponse = getattr(result, "response", result)
        return response

    async def close(self) -> None:
        pass


class Streaming(WrapperModel):
    """Streams every request to the log. The agent itself gets whole replies, and so pays nothing a token."""

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        outputs = _outputs.get()
        key = getattr(getattr(self.wrapped.provider, "client", None), "api_key", "")
        outputs.api_key = key if isinstance(key, str) else ""
        if not _can_stream(self.wrapped):
            return await self.wrapped.request(messages, model_settings, model_request_parameters)
        async with self.wrapped.request_stream(messages, model_settings, model_request_parameters) as reply:
            async for event in reply:
                if (output := output_of(event)) is not None:
                    await outputs.put(output)
        response = reply.get()
        if _makes_up_reasons(self.wrapped) and not _servers_reason(response):
            return replace(response, finish_reason=None)
        return response

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[CompletedStreamedResponse]:
        response = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters)


def _is_whole(response: ModelResponse) -> bool:
    """pydantic-ai takes a server's stream that merely ends for a whole reply."""
    is_local = not response.provider_url  # such as a `TestModel`, which gives no reason
    return bool(
        is_local or response.finish_reason or _servers_reason(response) or response.state == "suspended"
    )


def _servers_reason(response: ModelResponse) -> Any:
    details = response.provider_details or {}
    return details.get("finish_reason") or details.get("refusal")


def _makes_up_reasons(model: Model) -> bool:
    """By its name, since the class cannot be imported without OpenAI's package."""
    asked = getattr(model, "models", [model])  # those of a `FallbackModel`
    return all("OpenAIChatModel" in [kind.__name__ for kind in type(each).__mro__] for each in asked)


def _can_stream(model: Model) -> bool:
    """A `FunctionModel` can only if it was given a function for that."""
    has_method = type(model).request_stream is not Model.request_stream
    return has_method and getattr(model, "stream_function", True) is not None
