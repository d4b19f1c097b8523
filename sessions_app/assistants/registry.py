"""Finding the assistants that `ASSISTANTS` names."""

from django.utils.module_loading import import_string

from ..conf import config
from .base import Assistant, SiteAssistant


def names() -> list[str]:
    return list(config().assistants)


def default_name() -> str:
    return next(iter(config().assistants), "")


def find(name: str) -> Assistant | None:
    """A new instance, or None if it is no longer set up. The site's own assistant has the empty name."""
    if not name:
        return SiteAssistant()
    path = config().assistants.get(name)
    return import_string(path)(name) if path else None


def offered() -> list[Assistant]:
    """Those that a client may name, the default first."""
    return [each for each in map(find, names() or [""]) if each and each.public]


def overrides(assistant: Assistant, hook: str) -> bool:
    """A hook that is left as it is needs no thread, query or transaction."""
    return getattr(type(assistant), hook) is not getattr(Assistant, hook)
