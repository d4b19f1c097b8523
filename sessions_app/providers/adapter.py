"""What is done around every provider, so that each need only translate."""

import contextlib
import logging
from collections.abc import AsyncGenerator

from msgspec.structs import replace

from ..protocol.events import TextDelta
from .base import (
    Finish,
    ModelRequest,
    Output,
    Prefill,
    Provider,
    ProviderError,
    Quirks,
    ToolCall,
    ToolsLeftOut,
    prefill_of,
)
from .portable import portable
from .remedies import Remedy, Search
from .tags import ReasoningTags

logger = logging.getLogger(__name__)


class Adapter:
    """Sends a portable request, changes its form if the server refuses it, and remembers what worked."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._quirks = Quirks()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        search = Search(request, self._quirks)
        while True:
            sent, real_names = portable(request, search.quirks)
            tags, accepted = ReasoningTags(passed=bool(request.prefix)), False
            try:
                async with contextlib.aclosing(self._provider.stream(sent)) as outputs:
                    async for output in outputs:
                        if not accepted:
                            accepted = True
                            self._remember(search.applied, request)
                            if left_out := len(request.tools) - len(sent.tools):
                                yield ToolsLeftOut(count=left_out)
                        if tags.passed and not isinstance(output, ToolCall):
                            yield output
                        else:
                            for each in _sorted(output, tags, real_names):
                                yield each
                return
            except ProviderError as error:
                if accepted or not search.go_on_after(error):
                    raise

    def _remember(self, applied: list[Remedy], request: ModelRequest) -> None:
        """Only now, since a remedy after which the server still refused was a wrong guess."""
        for remedy in applied:
            if remedy.lasting and not request.prefix:
                self._quirks = remedy.applied_to(self._quirks)
                logger.warning("the server of the model %s needs %s", request.model.name, remedy.change)

    async def prefill(self) -> Prefill:
        return await prefill_of(self._provider)

    async def close(self) -> None:
        await self._provider.close()


def _sorted(output: Output, tags: ReasoningTags, real_names: dict[str, str]) -> list[Output]:
    match output:
        case TextDelta(delta=text):
            return [*tags.feed(text)]
        case ToolCall(name=name):
            return [*tags.flush(), replace(output, name=real_names.get(name, name))]
        case Finish():
            return [*tags.flush(), output]
    return [output]
