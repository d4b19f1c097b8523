"""Any server that speaks OpenAI's chat completions, on aiohttp."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import aiohttp
import msgspec

from ..conf import Model
from ..protocol.events import FinishReason, TextDelta
from .base import Finish, ModelRequest, Output, ProviderError

REASONS: dict[str, FinishReason] = {"stop": "stop", "length": "length", "content_filter": "content_filter"}


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] = []


_decode = msgspec.json.Decoder(_Chunk).decode


class ChatCompletions:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=None)
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        body = {"model": self._model.model, "stream": True, "messages": list(self._messages(request))}
        headers = {"Authorization": f"Bearer {self._model.api_key}"} if self._model.api_key else {}
        url = f"{self._model.base_url.rstrip('/')}/chat/completions"
        loop = asyncio.get_running_loop()
        try:
            async with self._client.post(url, json=body, headers=headers) as response:
                if response.status != 200:
                    raise ProviderError(f"The model's server answered {response.status}.")
                rest = b""
                while data := await response.content.readany():
                    *lines, rest = (rest + data).split(b"\n")
                    text, finish = [], None
                    for line in lines:
                        if line.startswith(b"data: {"):
                            for choice in _decode(line[6:]).choices:
                                if choice.delta and choice.delta.content:
                                    text.append(choice.delta.content)
                                finish = choice.finish_reason or finish
                    if text:
                        yield TextDelta("".join(text))
                        transport = response.connection and response.connection.transport
                        if transport and (pace := request.pace()):
                            transport.pause_reading()
                            loop.call_later(pace, transport.resume_reading)
                    if finish:
                        yield Finish(REASONS.get(finish, "unknown"))
        except aiohttp.ClientError as error:
            raise ProviderError("The model's server could not be reached.", "model_unreachable") from error

    def _messages(self, request: ModelRequest) -> Iterator[dict[str, Any]]:
        for turn in request.turns:
            yield {"role": "user", "content": turn.prompt}
            for step in turn.steps:
                yield {"role": "assistant", "content": step.text}

    async def close(self) -> None:
        await self._client.close()
