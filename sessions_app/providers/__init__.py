"""Translators between a model's API and the log's events."""

import asyncio
from collections.abc import Callable

from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from ..conf import DEMO, Model
from .base import Provider, ProviderError

BUILT_IN = {
    DEMO: f"{__name__}.demo.Demo",
    "chat-completions": f"{__name__}.chat_completions.ChatCompletions",
    "pydantic-ai": f"{__name__}.pydantic_ai.PydanticAI",
}


def check_model(model: Model) -> None:
    """Raise `ImproperlyConfigured`, with what to fix, unless the model can be asked. Sends nothing."""
    if model.provider in BUILT_IN:
        _provider_class(model)(model)
    else:
        _provider_class(model)


def _provider_class(model: Model) -> Callable[[Model], Provider]:
    try:
        found: Callable[[Model], Provider] = import_string(BUILT_IN.get(model.provider, model.provider))
    except ImportError as error:
        if model.provider == "pydantic-ai":
            advice = "needs an extra: pip install 'django-unbroken[pydantic-ai]'"
        else:
            advice = f"must be {', '.join(BUILT_IN)} or the dotted path of a class ({error})"
        raise ImproperlyConfigured(f"The PROVIDER of the model {model.name} {advice}.") from error
    return found


class Providers:
    """One a worker: each model's provider, built on first use."""

    def __init__(self) -> None:
        self._built: dict[str, Provider] = {}

    async def for_model(self, model: Model) -> Provider:
        if model.name not in self._built:
            try:
                # On a thread: importing an SDK can take seconds.
                build = await asyncio.to_thread(_provider_class, model)
                if model.name not in self._built:
                    self._built[model.name] = build(model)
            except ImproperlyConfigured as error:
                raise ProviderError(str(error), "model_setup") from None
        return self._built[model.name]

    async def close(self) -> None:
        for provider in self._built.values():
            await provider.close()
