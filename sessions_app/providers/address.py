"""A model's address and key, checked before anything is sent."""

from django.core.exceptions import ImproperlyConfigured
from yarl import URL

from ..conf import Model

CONNECT_SECONDS = 15


def base_url(model: Model) -> URL:
    try:
        url = URL(model.base_url.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise ImproperlyConfigured(
        f"The model {model.name} needs a BASE_URL that starts with http:// or https://, "
        "such as http://localhost:11434/v1."
    )


def api_key(model: Model) -> str:
    return _header_text(model, "API_KEY", model.api_key)


def extra_headers(model: Model) -> dict[str, str]:
    return {
        _header_text(model, "HEADERS", name): _header_text(model, "HEADERS", value)
        for name, value in model.headers.items()
    }


def _header_text(model: Model, setting: str, text: str) -> str:
    text = text.strip()
    if not (text.isascii() and text.isprintable()):
        raise ImproperlyConfigured(
            f"The {setting} of the model {model.name} holds a line break, or a character that is not ASCII."
        )
    return text
