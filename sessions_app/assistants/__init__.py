"""What a host project says about each of its AI features."""

from .base import Action, Assistant
from .registry import default_name, find, names, offered, overrides

__all__ = ["Action", "Assistant", "default_name", "find", "names", "offered", "overrides"]
