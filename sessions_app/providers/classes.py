"""Which class serves an entry of `MODELS`."""

from collections.abc import Callable

from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from ..conf import DEMO, Model
from .base import Provider

BUILT_IN = {
    DEMO: f"{__package__}.demo.Demo",
    "chat-completions": f"{__package__}.chat_completions.ChatCompletions",
    "pydantic-ai": f"{__package__}.pydantic_ai.PydanticAI",
}


def check_model(model: Model) -> None:
    """Raise `ImproperlyConfigured`, with what to fix, unless the model can be asked. Sends nothing."""
    if model.provider in BUILT_IN:
        provider_class(model)(model)
    else:
        provider_class(model)


def provider_class(model: Model) -> Callable[[Model], Provider]:
    try:
        found: Callable[[Model], Provider] = import_string(BUILT_IN.get(model.provider, model.provider))
    except ImportError as error:
        if model.provider == "pydantic-ai":
            advice = "needs an extra: pip install 'django-unbroken[pydantic-ai]'"
        else:
            advice = f"must be {', '.join(BUILT_IN)} or the dotted path of a class ({error})"
        raise ImproperlyConfigured(f"The PROVIDER of the model {model.name} {advice}.") from error
    return found
