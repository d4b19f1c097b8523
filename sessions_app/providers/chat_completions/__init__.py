"""Any server that speaks OpenAI's chat completions, on aiohttp."""

from .provider import ChatCompletions

__all__ = ["ChatCompletions"]
