"""Translators between a model's API and the log's events."""

from django.utils.module_loading import import_string

from ..conf import DEMO, Model
from .base import Provider

BUILT_IN = {
    DEMO: f"{__name__}.demo.Demo",
    "chat-completions": f"{__name__}.chat_completions.ChatCompletions",
}


class Providers:
    """One a worker: each model's provider, built on first use."""

    def __init__(self) -> None:
        self._built: dict[str, Provider] = {}

    def for_model(self, model: Model) -> Provider:
        if model.name not in self._built:
            self._built[model.name] = import_string(BUILT_IN.get(model.provider, model.provider))(model)
        return self._built[model.name]

    async def close(self) -> None:
        for provider in self._built.values():
            await provider.close()
