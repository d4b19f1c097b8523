"""Getting one reply from a model."""

from .listener import Asking, Listener, Reply
from .request import ask

__all__ = ["Asking", "Listener", "Reply", "ask"]
